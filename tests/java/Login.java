import java.lang.management.ManagementFactory;
import java.util.Collections;
import javax.management.MBeanServerConnection;
import javax.management.ObjectName;
import javax.management.remote.JMXConnector;
import javax.management.remote.JMXConnectorFactory;
import javax.management.remote.JMXServiceURL;

/** The JDK's own JMX client. Given a loopback port and some passwords, it prints what each lets it do; "-" is none. */
public final class Login {
    private Login() {}

    public static void main(String[] arguments) throws Exception {
        JMXServiceURL url = new JMXServiceURL("service:jmx:rmi:///jndi/rmi://127.0.0.1:" + arguments[0] + "/jmxrmi");
        for (int i = 1; i < arguments.length; i++) {
            String[] credentials = arguments[i].equals("-") ? null : new String[] {"jvmtap", arguments[i]};
            try (JMXConnector connector =
                    JMXConnectorFactory.connect(url, Collections.singletonMap(JMXConnector.CREDENTIALS, credentials))) {
                System.out.println(rights(connector.getMBeanServerConnection()));
            } catch (SecurityException refused) {
                System.out.println("refused");
            }
        }
    }

    private static String rights(MBeanServerConnection beans) throws Exception {
        beans.getAttribute(new ObjectName(ManagementFactory.RUNTIME_MXBEAN_NAME), "Uptime");
        try {
            beans.createMBean("javax.management.timer.Timer", new ObjectName("test:type=Timer"));
            return "creates beans";
        } catch (SecurityException refused) {
            return "reads";
        }
    }
}
