import java.util.Arrays;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicLong;
import javax.management.JMException;

/** MBeans whose getters hang, throw, or give what cannot be read, beside getters that work. */
public final class Faulty {
    private static final CountDownLatch MENDED = new CountDownLatch(1);
    private static final AtomicLong HANGS = new AtomicLong();
    private static final AtomicLong UNWANTED = new AtomicLong();
    private static final AtomicLong READINGS = new AtomicLong();

    private Faulty() {}

    public interface StoreMBean {
        default long getReadings() { return READINGS.incrementAndGet(); }
        default long getUnwanted() { return UNWANTED.incrementAndGet(); }
        default int getThrowing() { throw new IllegalStateException("broken"); }
        default int getFailing() { throw new AssertionError("broken"); }
        default Object getForeign() { return new java.io.File("foreign"); }
        default Object getUnserialisable() { return new Object(); }

        default String getHuge() {
            char[] text = new char[40 << 20];
            Arrays.fill(text, 'x');
            return new String(text);
        }

        default int getHanging() throws InterruptedException {
            HANGS.incrementAndGet();
            MENDED.await();
            return 1;
        }
    }

    public static final class Store implements StoreMBean {}

    static void register(int beans) throws JMException {
        for (int number = 0; number < beans; number++) {
            Shapes.register("faulty:type=Store,number=" + number, new Store());
        }
    }

    /** The calls of the getter that hangs, and of the one that no rule wants. */
    static long[] calls() {
        return new long[] {HANGS.get(), UNWANTED.get()};
    }

    static void mend() {
        MENDED.countDown();
    }
}
