import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/** A heap that is full to its last bytes, in which no class can initialise. */
final class LastBytes {
    private static Object[] held;

    private LastBytes() {}

    /** Says "full" once it is, and lets go on the next line of input. Nothing in between may allocate. */
    static void hold() throws Exception {
        byte[] full = {'f', 'u', 'l', 'l', '\n'};
        FileOutputStream out = new FileOutputStream(FileDescriptor.out);
        FileInputStream in = new FileInputStream(FileDescriptor.in);
        // Links what is called in the full heap.
        out.write(full, 0, 0);
        in.available();
        LockSupport.parkNanos(1);
        fill(256);
        fill(1);
        out.write(full);
        while (in.available() == 0) {
            LockSupport.parkNanos(100_000_000);
            fill(1);
        }
        held = null;
        System.gc();
    }

    /** Waits as an idle thread of RMI's pool does. */
    static void useQueue() throws InterruptedException {
        new SynchronousQueue<Object>().poll(1, TimeUnit.MILLISECONDS);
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
}
