import java.util.concurrent.locks.LockSupport;

/** Runs a task at a fixed rate, as requests come to a service. */
final class Pace {
    interface Task {
        void run(long number) throws Exception;
    }

    /** How far it may fall behind before it gives the backlog up, as clients that time out do. */
    private static final long LONGEST_BACKLOG_NANOS = 1_000_000_000L;

    private Pace() {}

    /** Prints "ready", and then never returns. */
    static void run(double perSecond, Task task) throws Exception {
        System.out.println("ready");
        double due = System.nanoTime();
        for (long number = 0; ; number++) {
            long now = System.nanoTime();
            if (due > now + 1e6) {
                LockSupport.parkNanos((long) due - now);
            }
            due = Math.max(due, now - LONGEST_BACKLOG_NANOS) + 1e9 / perSecond;
            task.run(number);
        }
    }
}
