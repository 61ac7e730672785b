import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.UUID;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/** Threads with known names, states and costs. They stay until {@link #release}. */
final class Threads {
    private static final ThreadMXBean BEAN = ManagementFactory.getThreadMXBean();
    private static final int STACK_DEPTH = 40;
    private static final List<Thread> STARTED = new ArrayList<>();
    private static volatile boolean released;

    private Threads() {}

    /** Starts a thread that allocates, burns CPU and then parks. Returns its id and its CPU time in nanoseconds. */
    @SuppressWarnings("deprecation") // Java 8 has no threadId().
    static long[] work(String name, int cpuMillis, int mebibytes) throws InterruptedException {
        CountDownLatch worked = new CountDownLatch(1);
        Thread thread = start(name, () -> {
            Heap.allocate(mebibytes);
            burn(TimeUnit.MILLISECONDS.toNanos(cpuMillis));
            worked.countDown();
            idle(0, false);
        });
        worked.await();
        awaitState(thread, Thread.State.WAITING);
        return new long[] {thread.getId(), BEAN.getThreadCpuTime(thread.getId())};
    }

    /** Starts numbered threads, and returns once they are all WAITING, TIMED_WAITING or BLOCKED. */
    static void park(String prefix, int count, Thread.State state) throws InterruptedException {
        Object monitor = new Object();
        Runnable holdMonitor = () -> {
            synchronized (monitor) {
                idle(0, false);
            }
        };
        Runnable body = () -> idle(STACK_DEPTH, state == Thread.State.TIMED_WAITING);
        if (state == Thread.State.BLOCKED) {
            awaitState(start("monitor-owner", holdMonitor), Thread.State.WAITING);
            body = holdMonitor;
        }
        List<Thread> threads = new ArrayList<>();
        for (int i = 0; i < count; i++) {
            threads.add(start(prefix + i, body));
        }
        for (Thread thread : threads) {
            awaitState(thread, state);
        }
    }

    static void release() throws InterruptedException {
        released = true;
        STARTED.forEach(LockSupport::unpark);
        for (Thread thread : STARTED) {
            thread.join();
        }
        STARTED.clear();
        released = false;
    }

    /** Starts threads whose names never repeat: numbered ones, UUIDs, and random words that no rule can fold. */
    static void churn(int count) throws InterruptedException {
        Random random = new Random();
        CountDownLatch worked = new CountDownLatch(count);
        for (int i = 0; i < count; i++) {
            StringBuilder word = new StringBuilder();
            random.ints(10, 'g', 'z').forEach(word::appendCodePoint);
            String[] names = {"job-" + random.nextInt(1 << 30), "request-" + UUID.randomUUID(), word.toString()};
            start(names[i % names.length], () -> {
                burn(TimeUnit.MICROSECONDS.toNanos(200));
                worked.countDown();
                idle(0, false);
            });
        }
        worked.await();
    }

    /**
     * Starts numbered threads that work under a name made from {@code format}, in which OWN stands for the thread's own
     * name and WORD for a word that never repeats. Returns once each has its first such name.
     */
    static void serve(String prefix, int count, String format) throws InterruptedException {
        CountDownLatch named = new CountDownLatch(count);
        for (int i = 0; i < count; i++) {
            String own = prefix + i;
            start(own, () -> {
                Random random = new Random();
                while (!released) {
                    StringBuilder word = new StringBuilder();
                    random.ints(6, 'g', 'z').forEach(word::appendCodePoint);
                    Thread.currentThread().setName(format.replace("OWN", own).replace("WORD", word));
                    named.countDown();
                    burn(BEAN.getCurrentThreadCpuTime() + TimeUnit.MILLISECONDS.toNanos(1));
                    LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(100));
                }
            });
        }
        named.await();
    }

    /** Starts a thread that works a fifth of the time. It needs no thread CPU timing. */
    static void keepBusy(String name) {
        start(name, () -> {
            while (!released) {
                long end = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(5);
                while (System.nanoTime() < end) {
                    // Reading the clock is the work.
                }
                LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(20));
            }
        });
    }

    static void dump(int times) {
        for (int i = 0; i < times; i++) {
            Thread.getAllStackTraces();
        }
    }

    static void disableCpuTime() {
        BEAN.setThreadCpuTimeEnabled(false);
    }

    private static Thread start(String name, Runnable body) {
        Thread thread = new Thread(null, body, name, 256 * 1024);
        thread.start();
        STARTED.add(thread);
        return thread;
    }

    private static void burn(long nanos) {
        while (BEAN.getCurrentThreadCpuTime() < nanos) {
            // Reading the clock is the work.
        }
    }

    private static void idle(int depth, boolean timed) {
        if (depth > 0) {
            idle(depth - 1, timed);
        }
        while (!released) {
            if (timed) {
                LockSupport.parkNanos(TimeUnit.HOURS.toNanos(1));
            } else {
                LockSupport.park();
            }
        }
    }

    private static void awaitState(Thread thread, Thread.State state) throws InterruptedException {
        while (thread.getState() != state) {
            Thread.sleep(1);
        }
    }
}
