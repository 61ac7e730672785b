import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.ObjectOutputStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.rmi.MarshalledObject;
import java.time.ZonedDateTime;
import java.util.ArrayList;
import java.util.TreeMap;
import java.util.concurrent.Callable;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.logging.Logger;
import javax.management.ObjectName;

/**
 * On a line of input, keeps its heap full to the last bytes for the seconds in its argument, and lets go. On the next, it
 * uses parts of the JDK that serving JMX also does, and prints "whole" or what fails.
 */
public final class FullHeap {
    private static final long SECOND = 1_000_000_000L;
    private static Object[] held;

    private FullHeap() {}

    public static void main(String[] arguments) throws IOException {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        // Loads what filling the heap needs.
        LockSupport.parkNanos(1);
        System.out.println("ready");
        input.readLine();
        long end = System.nanoTime() + Integer.parseInt(arguments[0]) * SECOND;
        while (System.nanoTime() < end) {
            fill(256);
            fill(1);
            LockSupport.parkNanos(SECOND / 2);
        }
        held = null;
        System.gc();
        System.out.println("freed");
        input.readLine();
        String failures = Uses.failures();
        System.out.println(failures.isEmpty() ? "whole" : "damaged:" + failures);
        input.readLine();
    }

    private static void fill(int slots) {
        try {
            while (true) {
                Object[] link = new Object[slots];
                link[0] = held;
                held = link;
            }
        } catch (OutOfMemoryError full) {
            // That is the aim.
        }
    }

    /** A class of its own, so that nothing that it uses is loaded before the heap has been full. */
    private static final class Uses {
        static String failures() {
            return failure(() -> new SynchronousQueue<Object>().poll(1, TimeUnit.MILLISECONDS))
                    + failure(() -> String.format("%tc", ZonedDateTime.now()))
                    + failure(() -> Logger.getLogger("application").getParent().getHandlers())
                    + failure(Uses::connectAndClose)
                    + failure(Uses::serialize);
        }

        private static Object serialize() throws Exception {
            Object[] values = {
                new String[0], new long[0], 1L, 1, true, new ArrayList<>(), new TreeMap<>(), new ObjectName("a:b=c"),
                new MarshalledObject<>("")
            };
            try (ObjectOutputStream out = new ObjectOutputStream(new ByteArrayOutputStream())) {
                out.writeObject(values);
                return out;
            }
        }

        private static Object connectAndClose() throws IOException {
            try (ServerSocket server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
                    Socket client = new Socket(server.getInetAddress(), server.getLocalPort())) {
                server.accept().close();
                return client.getInputStream().read();
            }
        }

        private static String failure(Callable<Object> use) {
            try {
                use.call();
                return "";
            } catch (Throwable failure) {
                return " " + failure;
            }
        }
    }
}
