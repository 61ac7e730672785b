import java.nio.ByteBuffer;
import java.util.concurrent.locks.LockSupport;

/**
 * A service that makes garbage, and leaks at a steady pace however slow it gets. It prints the time of its first
 * OutOfMemoryError, limps on for a while as a server does that catches the error, and then recovers.
 */
final class Leak {
    private static final int KIB = 1 << 10;
    private static final long NEVER = Long.MAX_VALUE;
    private static final long PAUSE_NANOS = 10_000_000;
    private static final int HEAP_BLOCK_BYTES = 128;
    private static final int DIRECT_BLOCK_BYTES = 16 * KIB;
    private static final int GARBAGE_KIB_PER_ROUND = 1024;
    private static final long LIMP_MILLIS = 11_000;
    /** The report of the error, made beforehand because there will be no heap for it. The digits are the time. */
    private static final byte[] REPORT = "out of memory at 0000000000000\n".getBytes();

    private static volatile Object[] leaked;
    private static volatile Object sink;

    private Leak() {}

    /** The kind is "heap", "direct", or "none", which drops the direct buffers that "direct" keeps. */
    static void start(String kind, int kibibytesPerSecond) {
        boolean isHeap = kind.equals("heap");
        boolean keeps = !kind.equals("none");
        Thread service = new Thread(() -> serve(isHeap, keeps, kibibytesPerSecond), "service");
        service.setDaemon(true);
        service.start();
    }

    private static void serve(boolean isHeap, boolean keeps, int kibibytesPerSecond) {
        long start = System.nanoTime();
        long bytes = 0;
        // It needs no command to recover, because reading one would take heap.
        long recoverAt = NEVER;
        while (System.currentTimeMillis() < recoverAt) {
            long due = (System.nanoTime() - start) / 1_000_000 * kibibytesPerSecond * KIB / 1000;
            try {
                for (; bytes < due; bytes += isHeap ? HEAP_BLOCK_BYTES : DIRECT_BLOCK_BYTES) {
                    Object block = isHeap ? new byte[HEAP_BLOCK_BYTES] : ByteBuffer.allocateDirect(DIRECT_BLOCK_BYTES);
                    leaked = new Object[] {block, keeps ? leaked : null};
                }
                for (int i = 0; i < GARBAGE_KIB_PER_ROUND; i++) {
                    sink = new byte[KIB];
                }
            } catch (OutOfMemoryError error) {
                if (recoverAt == NEVER) {
                    report();
                    recoverAt = System.currentTimeMillis() + LIMP_MILLIS;
                }
            }
            LockSupport.parkNanos(PAUSE_NANOS);
        }
        leaked = null;
        System.gc();
    }

    private static void report() {
        int digit = REPORT.length - 2;
        for (long millis = System.currentTimeMillis(); millis > 0; millis /= 10) {
            REPORT[digit--] = (byte) ('0' + millis % 10);
        }
        System.out.write(REPORT, 0, REPORT.length);
    }
}
