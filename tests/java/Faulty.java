import java.lang.management.ManagementFactory;
import java.util.Arrays;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import javax.management.JMException;
import javax.management.ObjectName;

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

    public static final class OwnException extends RuntimeException {
        private static final long serialVersionUID = 1;
    }

    public interface GaugeMXBean {
        long getValue();
    }

    public interface SuccessorMXBean {
        long getOther();
    }

    /** Registers a gauge that throws an exception of the application's, or puts another bean in its place. */
    static void registerGauge(boolean isSuccessor) throws JMException {
        String name = "passing:type=Gauge";
        if (isSuccessor) {
            ManagementFactory.getPlatformMBeanServer().unregisterMBean(new ObjectName(name));
            Shapes.register(name, (SuccessorMXBean) () -> 8);
            return;
        }
        Shapes.register(name, (GaugeMXBean) () -> {
            if (MENDED.getCount() > 0) {
                throw new OwnException();
            }
            return 7;
        });
    }

    /** Registers ten gauges that count the readings. From the third reading on, the fourth gauge hangs. */
    static void registerRow() throws JMException {
        for (int number = 0; number < 10; number++) {
            boolean willHang = number == 3;
            AtomicLong calls = new AtomicLong();
            Shapes.register("row:type=Gauge,number=" + number, (GaugeMXBean) () -> {
                if (calls.incrementAndGet() > 2 && willHang) {
                    HANGS.incrementAndGet();
                    while (MENDED.getCount() > 0) {
                        LockSupport.parkNanos(10_000_000);
                    }
                }
                return calls.get();
            });
        }
    }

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
