import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;

/** A passing OutOfMemoryError. */
final class Exhaustion {
    private static Object[] chain;

    private Exhaustion() {}

    /** Fills the heap to the last byte, prints "full", and keeps it so until an empty line comes. */
    static void hold() throws IOException {
        FileOutputStream out = new FileOutputStream(FileDescriptor.out);
        byte[] full = "full\n".getBytes(StandardCharsets.US_ASCII);
        // Linking these calls would fail once the heap is full.
        out.write(full, 0, 0);
        System.in.available();
        for (int size = 1 << 16; size > 0; size /= 16) {
            fill(size);
        }
        out.write(full, 0, full.length);
        System.in.read();
        chain = null;
        System.gc();
    }

    private static void fill(int size) {
        try {
            while (true) {
                Object[] link = new Object[size];
                link[0] = chain;
                chain = link;
            }
        } catch (OutOfMemoryError expected) {
            return;
        }
    }
}
