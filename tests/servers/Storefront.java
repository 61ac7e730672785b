import com.sun.management.ThreadMXBean;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.lang.management.ManagementFactory;
import java.net.InetAddress;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.StringJoiner;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.LockSupport;
import org.apache.catalina.Context;
import org.apache.catalina.connector.Connector;
import org.apache.catalina.startup.Tomcat;

/**
 * Tomcat with five routes that measure their own cost, and its clients. The arguments are the number of request threads, or
 * "virtual", and the requests a second. It prints "ready", and answers each line of input with each route's requests, bytes
 * and CPU seconds in JSON. The line "double" also makes reports allocate twice as much. Needs JDK 21.
 */
public final class Storefront {
    private static final ThreadMXBean THREADS = (ThreadMXBean) ManagementFactory.getThreadMXBean();
    private static final int CLIENTS = 40;
    private static final int ARRAY_BYTES = 1024;
    private static final Route REPORT = new Route("/report", 5, 4000, 4000, 20);
    private static final List<Route> ROUTES = List.of(
            new Route("/health", 30, 1, 0, 0),
            new Route("/cart/*", 35, 100, 400, 3),
            new Route("/search", 20, 400, 3000, 10),
            REPORT,
            new Route("/slow", 10, 20, 100, 300));
    private static volatile Object sink;

    @SuppressWarnings("deprecation")
    public static void main(String[] arguments) throws Exception {
        Connector connector = new Connector();
        connector.setPort(0);
        connector.setProperty("address", "127.0.0.1");
        connector.setProperty("maxKeepAliveRequests", "-1");
        if (arguments[0].equals("virtual")) {
            connector.setProperty("useVirtualThreads", "true");
        } else {
            connector.getProtocolHandler().setExecutor(new MeasuringPool(Integer.parseInt(arguments[0])));
        }
        Tomcat tomcat = new Tomcat();
        tomcat.setConnector(connector);
        Context context = tomcat.addContext("", null);
        for (Route route : ROUTES) {
            Tomcat.addServlet(context, route.mapping, route);
            context.addServletMappingDecoded(route.mapping, route.mapping);
        }
        tomcat.start();
        double meanGapNanos = 1e9 * CLIENTS / Double.parseDouble(arguments[1]);
        for (int i = 0; i < CLIENTS; i++) {
            new Thread(() -> browse(connector.getLocalPort(), meanGapNanos), "client-" + i).start();
        }
        System.out.println("ready");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            if (line.equals("double")) {
                REPORT.arrays *= 2;
            }
            StringJoiner truth = new StringJoiner(", ", "{", "}");
            ROUTES.forEach(route -> truth.add(route.truth()));
            System.out.println(truth);
        }
        Runtime.getRuntime().halt(0);
    }

    /** Uses a plain socket, for which the agent makes no spans. */
    private static void browse(int port, double meanGapNanos) {
        ThreadLocalRandom random = ThreadLocalRandom.current();
        try (Socket socket = new Socket(InetAddress.getLoopbackAddress(), port)) {
            BufferedReader replies = new BufferedReader(new InputStreamReader(socket.getInputStream(), StandardCharsets.UTF_8));
            for (long next = System.nanoTime(); ; ) {
                next = Math.max(next, System.nanoTime() - 1_000_000_000) + (long) (random.nextExponential() * meanGapNanos);
                LockSupport.parkNanos(next - System.nanoTime());
                String path = pick(random.nextInt(100)).mapping.replace("*", Integer.toString(random.nextInt(1_000_000)));
                socket.getOutputStream().write(("GET " + path + " HTTP/1.1\r\nHost: shop\r\n\r\n").getBytes(StandardCharsets.UTF_8));
                while (!replies.readLine().isEmpty()) {
                    // A reply has only headers.
                }
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    private static Route pick(int percentile) {
        int left = percentile;
        for (Route route : ROUTES) {
            left -= route.percent;
            if (left < 0) {
                return route;
            }
        }
        throw new IllegalArgumentException("the routes' shares do not add up");
    }

    /** Measures whole tasks, so that a route's cost includes Tomcat's and the agent's work on its requests. */
    private static final class MeasuringPool extends ThreadPoolExecutor {
        MeasuringPool(int threads) {
            super(threads, threads, 0, TimeUnit.SECONDS, new LinkedBlockingQueue<>(), Worker::new);
        }

        @Override
        protected void afterExecute(Runnable task, Throwable failure) {
            Worker.chargeLastRequest();
        }
    }

    private static final class Worker extends Thread {
        Route served;
        private long chargedBytes;
        private long chargedCpu;

        Worker(Runnable body) {
            super(body);
            setName("exec-" + threadId());
        }

        static void chargeLastRequest() {
            if (currentThread() instanceof Worker worker && worker.served != null) {
                long bytes = THREADS.getCurrentThreadAllocatedBytes();
                long cpu = THREADS.getCurrentThreadCpuTime();
                worker.served.bytes.add(bytes - worker.chargedBytes);
                worker.served.cpuNanos.add(cpu - worker.chargedCpu);
                worker.chargedBytes = bytes;
                worker.chargedCpu = cpu;
                worker.served = null;
            }
        }
    }

    /** Each request takes from 0.3 to 1.7 times the route's arrays and work, and then waits. */
    @SuppressWarnings("serial")
    private static final class Route extends HttpServlet {
        final String mapping;
        final int percent;
        volatile int arrays;
        private final int workMicros;
        private final int waitMillis;
        private final LongAdder requests = new LongAdder();
        private final LongAdder bytes = new LongAdder();
        private final LongAdder cpuNanos = new LongAdder();

        Route(String mapping, int percent, int arrays, int workMicros, int waitMillis) {
            this.mapping = mapping;
            this.percent = percent;
            this.arrays = arrays;
            this.workMicros = workMicros;
            this.waitMillis = waitMillis;
        }

        @Override
        protected void doGet(HttpServletRequest request, HttpServletResponse response) {
            Worker.chargeLastRequest();
            double size = ThreadLocalRandom.current().nextDouble(0.3, 1.7);
            long count = Math.round(arrays * size);
            for (int i = 0; i < count; i++) {
                sink = new byte[ARRAY_BYTES - 16];
            }
            long state = 1;
            for (long step = (long) (workMicros * size * 500); step > 0; step--) {
                state = state * 6364136223846793005L + (state >>> 29);
            }
            sink = state;
            LockSupport.parkNanos((long) (waitMillis * 1e6 * ThreadLocalRandom.current().nextDouble(0.5, 1.5)));
            response.setStatus(HttpServletResponse.SC_NO_CONTENT);
            requests.increment();
            if (Thread.currentThread() instanceof Worker worker) {
                worker.served = this;
            } else {
                // The JVM counts nothing for a virtual thread, so its arrays stand in, and its CPU stays 0.
                bytes.add(count * ARRAY_BYTES);
            }
        }

        String truth() {
            return "\"GET " + mapping + "\": [" + requests + ", " + bytes + ", " + cpuNanos.sum() / 1e9 + "]";
        }
    }
}
