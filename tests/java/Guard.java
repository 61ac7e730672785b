import java.security.CodeSource;
import java.security.Permission;
import java.security.Policy;
import java.security.ProtectionDomain;

/**
 * A security policy that trusts the JDK and the application. It answers only through {@link #implies}, so RMI cannot
 * add to its permissions, and JMX calls fail with a SecurityException.
 */
@SuppressWarnings("removal")
final class Guard extends Policy {
    private Guard() {}

    /** Needs -Djava.security.manager=allow from JDK 18, and is impossible from JDK 24. */
    static void install() {
        Policy.setPolicy(new Guard());
        System.setSecurityManager(new SecurityManager());
    }

    @Override
    public boolean implies(ProtectionDomain domain, Permission permission) {
        CodeSource source = domain.getCodeSource();
        return source != null && source.getLocation() != null;
    }
}
