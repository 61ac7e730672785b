import java.io.IOException;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.locks.LockSupport;

/**
 * A server's threads in miniature. Arguments: how many threads, how many of them wake every 10 s, how many young
 * generations of 16 MB to fill each second, and how many threads to start each second, which live for a minute.
 * Their names begin with "app-". It runs until its standard input closes.
 */
public final class Workload {
    private static final long SECOND = 1_000_000_000L;
    private static volatile Object sink;

    private Workload() {}

    public static void main(String[] arguments) throws IOException {
        int threads = Integer.parseInt(arguments[0]);
        int active = Integer.parseInt(arguments[1]);
        int collectionsPerSecond = Integer.parseInt(arguments[2]);
        for (int i = 0; i < threads; i++) {
            long rest = i < active ? 10 * SECOND : 100_000 * SECOND;
            start("app-request-worker-" + i, () -> serve(20, rest));
        }
        if (collectionsPerSecond > 0) {
            start("app-allocator", () -> allocate(collectionsPerSecond));
        }
        int startsPerSecond = Integer.parseInt(arguments[3]);
        if (startsPerSecond > 0) {
            start("app-starter", () -> churn(startsPerSecond));
        }
        System.out.println("ready");
        while (System.in.read() >= 0) {
            Thread.yield();
        }
    }

    private static void start(String name, Runnable body) {
        Thread thread = new Thread(body, name);
        thread.setDaemon(true);
        thread.start();
    }

    private static void serve(int depth, long rest) {
        if (depth > 0) {
            serve(depth - 1, rest);
        }
        LockSupport.parkNanos(ThreadLocalRandom.current().nextLong(rest / 2, rest));
        while (true) {
            sink = new byte[256];
            LockSupport.parkNanos(rest);
        }
    }

    private static void churn(int startsPerSecond) {
        for (long i = 0; ; i++) {
            start("app-short-lived-task-" + i, () -> LockSupport.parkNanos(60 * SECOND));
            LockSupport.parkNanos(SECOND / startsPerSecond);
        }
    }

    private static void allocate(int collectionsPerSecond) {
        for (long next = System.nanoTime(); ; next += SECOND / 10) {
            for (int i = 0; i < collectionsPerSecond * 100; i++) {
                sink = new byte[15 << 10];
            }
            LockSupport.parkNanos(next - System.nanoTime());
        }
    }
}
