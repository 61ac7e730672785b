import com.sun.tools.attach.VirtualMachine;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import javax.management.remote.JMXConnector;
import javax.management.remote.JMXConnectorFactory;
import javax.management.remote.JMXServiceURL;

/** Samples every thread's stack over JMX, in the two usual ways. Arguments: PID, loop or bulk, samples. */
public final class StackClient {
    private static final int DEPTH = 128;

    public static void main(String[] arguments) throws Exception {
        VirtualMachine target = VirtualMachine.attach(arguments[0]);
        JMXServiceURL address = new JMXServiceURL(target.startLocalManagementAgent());
        target.detach();
        try (JMXConnector connector = JMXConnectorFactory.connect(address)) {
            ThreadMXBean threads =
                    ManagementFactory.getPlatformMXBean(connector.getMBeanServerConnection(), ThreadMXBean.class);
            for (int sample = 0; sample < Integer.parseInt(arguments[2]); sample++) {
                long[] ids = threads.getAllThreadIds();
                if (arguments[1].equals("bulk")) {
                    threads.getThreadInfo(ids, DEPTH);
                } else {
                    for (long id : ids) {
                        threads.getThreadInfo(id, DEPTH);
                    }
                }
            }
        }
    }
}
