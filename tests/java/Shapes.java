import java.lang.management.ManagementFactory;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.util.Collections;
import java.util.Date;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import javax.management.JMException;
import javax.management.ObjectName;

/** MBeans with a value of every shape. */
public final class Shapes {
    private static volatile boolean isChanged;

    private Shapes() {}

    public enum Colour { RED, GREEN }

    public interface PlainMBean {
        default long getHttpRequests() { return isChanged ? 43 : 42; }
        default int getLevel() { return isChanged ? 2 : 1; }
        default double getRatio() { return 0.1 + 0.2; }
        default float getRough() { return 0.1f; }
        default short getSmall() { return -7; }
        default byte getTiny() { return 3; }
        default double getUndefined() { return Double.NaN; }
        default double getEndless() { return Double.NEGATIVE_INFINITY; }
        default boolean getIsOpen() { return true; }
        default char getLetter() { return 'x'; }
        default BigDecimal getPrice() { return new BigDecimal("19.99"); }
        default BigInteger getHuge() { return BigInteger.ONE.shiftLeft(80); }
        default AtomicLong getAtomic() { return new AtomicLong(5); }
        default Object getAnything() { return 6L; }
        default Long getLate() { return isChanged ? Long.valueOf(8) : null; }
        default Date getStarted() { return new Date(1_700_000_000_123L); }
        default String getText() { return isChanged ? "changed" : "a \"quoted\" \\ text: caf\u00e9"; }
        default String getVersion() { return "v2.5"; }
        default String getUnmatched() { return "17"; }
        default Colour getColour() { return isChanged ? Colour.GREEN : Colour.RED; }
        default TimeUnit getUnit() { return TimeUnit.SECONDS; }
        default int[] getArray() { return new int[] {1}; }
        default List<Integer> getList() { return Collections.singletonList(1); }
        default Object getUnserialisable() { return new Object(); }
        default Object getForeign() { return new java.io.File("foreign"); }
        default int getHidden() { return 9; }
        default int getBroken() { throw new IllegalStateException("broken"); }
    }

    public static final class Plain implements PlainMBean {}

    public static final class Inner {
        public int getDepth() { return 2; }
        public boolean isDeep() { return false; }
    }

    public static final class Nested {
        public Inner getInner() { return new Inner(); }
        public double getWeight() { return 1.5; }
        public String getNote() { return "text"; }
        public Map<String, Long> getByName() { return Collections.singletonMap("n", 4L); }
    }

    public interface OpenMXBean {
        default Nested getNested() { return new Nested(); }
        default Map<String, Long> getCounts() { return Collections.singletonMap(isChanged ? "new" : "old", 1L); }
        default Map<Integer, Inner> getRows() { return Collections.singletonMap(7, new Inner()); }
        default Map<Inner, Double> getByComposite() { return Collections.singletonMap(new Inner(), 2.5); }
        default Map<String, Map<String, Integer>> getTables() { return Collections.singletonMap("a", Collections.singletonMap("b", 3)); }
        default Colour getColour() { return Colour.RED; }
    }

    public interface TableMXBean {
        Map<Integer, Integer> getRows();
    }

    static void register() throws JMException {
        register("shapes:type=Plain,name=first", new Plain());
        register("shapes:type=Plain,name=second", new Plain());
        register("shapes:type=Excluded,name=third", new Plain());
        register("odd.domain-1:zone=eu west,type=Plain,path=\"/a,b=c\\\"d\",pid=7,empty=", new Plain());
        register("shapes:type=Open", new OpenMXBean() {});
    }

    static void registerTable(int rows) throws JMException {
        Map<Integer, Integer> table = new TreeMap<>();
        for (int row = 0; row < rows; row++) {
            table.put(row, row);
        }
        for (int part = 0; part < 10; part++) {
            register("tables:type=Table,part=" + rows + "-" + part, (TableMXBean) () -> table);
        }
    }

    static void change() {
        isChanged = true;
    }

    static void register(String name, Object bean) throws JMException {
        ManagementFactory.getPlatformMBeanServer().registerMBean(bean, new ObjectName(name));
    }
}
