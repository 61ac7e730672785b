import java.lang.management.ManagementFactory;
import java.lang.reflect.Proxy;
import java.util.Arrays;
import java.util.concurrent.CountDownLatch;
import javax.management.Attribute;
import javax.management.AttributeList;
import javax.management.DynamicMBean;
import javax.management.JMException;
import javax.management.MBeanInfo;
import javax.management.ObjectName;

/** A collector bean that misbehaves when it is read: it hangs, or gives a huge reply or one of a foreign class. */
final class Hostile {
    private static final CountDownLatch CALMED = new CountDownLatch(1);

    private Hostile() {}

    static void register(String manner) throws JMException {
        Class<?>[] types = {DynamicMBean.class};
        Object bean = Proxy.newProxyInstance(Hostile.class.getClassLoader(), types, (proxy, method, arguments) -> {
            if (!method.getName().equals("getAttributes")) {
                return new MBeanInfo("Hostile", "", null, null, null, null);
            }
            AttributeList values = new AttributeList();
            values.add(new Attribute("CollectionCount", CALMED.getCount() == 0 ? 0L : misbehave(manner)));
            return values;
        });
        ObjectName name = new ObjectName("java.lang:type=GarbageCollector,name=Hostile");
        ManagementFactory.getPlatformMBeanServer().registerMBean(bean, name);
    }

    static void calm() {
        CALMED.countDown();
    }

    private static Object misbehave(String manner) throws InterruptedException {
        switch (manner) {
            case "hang":
                CALMED.await();
                return 0L;
            case "huge":
                char[] text = new char[100 << 20];
                Arrays.fill(text, 'x');
                return new String(text);
            default:
                return new java.io.File("foreign");
        }
    }
}
