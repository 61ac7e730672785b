package jvmtap;

import java.io.ObjectInputFilter;
import java.security.Permission;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import javax.management.BadAttributeValueExpException;

/** What a target's replies may hold: open types, JMX's envelopes and descriptions, and the JDK's enums and exceptions. */
final class ReplyFilter implements ObjectInputFilter {
    static final ReplyFilter LIMITS = new ReplyFilter();

    private static final ObjectInputFilter SIZES =
            ObjectInputFilter.Config.createFilter("maxdepth=32;maxarray=500000;maxrefs=2000000");
    private static final Set<String> NAMES = Set.of(
            "java.lang.Object", "java.lang.String", "java.lang.Number", "java.lang.Boolean", "java.lang.Character",
            "java.lang.Byte", "java.lang.Short", "java.lang.Integer", "java.lang.Long", "java.lang.Float",
            "java.lang.Double", "java.lang.Enum", "java.lang.StackTraceElement",
            "java.math.BigDecimal", "java.math.BigInteger", "java.util.Date",
            "java.util.concurrent.atomic.AtomicInteger", "java.util.concurrent.atomic.AtomicLong",
            "java.util.concurrent.atomic.LongAdder$SerializationProxy",
            "java.util.concurrent.atomic.DoubleAdder$SerializationProxy",
            "java.util.ArrayList", "java.util.Arrays$ArrayList", "java.util.EventObject", "java.util.HashMap",
            "java.util.HashSet", "java.util.LinkedHashMap", "java.util.TreeMap",
            "java.util.Collections$EmptyList", "java.util.Collections$UnmodifiableCollection",
            "java.util.Collections$UnmodifiableList", "java.util.Collections$UnmodifiableRandomAccessList",
            "javax.management.Attribute", "javax.management.AttributeList", "javax.management.ImmutableDescriptor",
            "javax.management.Notification", "javax.management.ObjectName",
            "javax.management.modelmbean.DescriptorSupport",
            "javax.management.remote.NotificationResult", "javax.management.remote.TargetedNotification",
            "java.rmi.dgc.Lease", "java.rmi.dgc.VMID", "java.rmi.server.UID");
    private static final String PACKAGES_AND_DESCRIPTIONS =
            "javax\\.management\\.(openmbean\\.\\w+|(modelmbean\\.Model)?MBean\\w*Info(Support)?)";
    private static final Map<String, Class<?>> KNOWN = new ConcurrentHashMap<>();

    private ReplyFilter() {}

    /** The class with this name, if it is allowed. None is initialised to find that out. */
    static Class<?> allowedClass(String name) throws ClassNotFoundException {
        Class<?> type = KNOWN.get(name);
        if (type == null) {
            type = Class.forName(name, false, null);
            if (!isAllowed(type)) {
                throw new ClassNotFoundException(name);
            }
            KNOWN.put(name, type);
        }
        return type;
    }

    private static boolean isAllowed(Class<?> type) {
        // A permission comes only inside the exception of a security manager that has denied it.
        if (Permission.class.isAssignableFrom(type)) {
            throw new SecurityException("the security manager denied a " + type.getName());
        }
        if (type.isArray()) {
            return type.getComponentType().isPrimitive() || isAllowed(type.getComponentType());
        }
        // This exception calls toString on a value of the sender's choice, which is where known gadget chains start.
        boolean isPlainException = Throwable.class.isAssignableFrom(type) && type != BadAttributeValueExpException.class;
        String name = type.getName();
        return isPlainException || type.isEnum() || NAMES.contains(name) || name.matches(PACKAGES_AND_DESCRIPTIONS);
    }

    /** Throwing refuses the reply just as REJECTED does, and can say why. */
    @Override
    public Status checkInput(FilterInfo info) {
        // Nested sets take exponential time to hash. Only a list of names is one.
        boolean isNestedSet = info.serialClass() == HashSet.class && info.depth() > 1;
        if (isNestedSet || SIZES.checkInput(info) == Status.REJECTED) {
            throw new IllegalStateException("the reply is too large, or nested too deeply");
        }
        return Status.ALLOWED;
    }
}
