package jvmtap;

import java.io.ObjectInputFilter;
import java.lang.reflect.Proxy;
import java.security.Permission;
import java.util.HashSet;

/** The classes that a target's replies may hold: open types, JMX's and RMI's envelopes, and the JDK's exceptions. */
final class ReplyFilter implements ObjectInputFilter {
    private static final ObjectInputFilter ALLOWED = ObjectInputFilter.Config.createFilter(String.join(";",
            "maxdepth=32", "maxarray=200000", "maxrefs=2000000", "maxbytes=16000000",
            "java.lang.Object", "java.lang.String", "java.lang.Number", "java.lang.Boolean", "java.lang.Integer",
            "java.lang.Long", "java.lang.Double", "java.lang.StackTraceElement",
            "java.util.ArrayList", "java.util.Arrays$ArrayList", "java.util.EventObject", "java.util.HashMap",
            "java.util.HashSet", "java.util.LinkedHashMap", "java.util.Map$Entry", "java.util.TreeMap",
            "java.util.Collections$EmptyList", "java.util.Collections$UnmodifiableCollection",
            "java.util.Collections$UnmodifiableList", "java.util.Collections$UnmodifiableRandomAccessList",
            "javax.management.Attribute", "javax.management.AttributeList", "javax.management.Notification",
            "javax.management.ObjectName", "javax.management.openmbean.*",
            "javax.management.remote.NotificationResult", "javax.management.remote.TargetedNotification",
            "javax.management.remote.rmi.RMIConnectionImpl_Stub", "javax.management.remote.rmi.RMIServerImpl_Stub",
            "javax.management.remote.rmi.RMIConnection", "javax.management.remote.rmi.RMIServer",
            "java.lang.reflect.Proxy", "java.rmi.server.RemoteObjectInvocationHandler",
            "java.rmi.dgc.Lease", "java.rmi.dgc.VMID",
            "java.rmi.server.RemoteObject", "java.rmi.server.RemoteStub", "java.rmi.server.UID",
            "!*"));

    /** Throwing refuses the reply just as REJECTED does, and can say what was refused. */
    @Override
    public Status checkInput(FilterInfo info) {
        // A permission comes only inside the exception of a security manager that has denied it.
        if (info.serialClass() != null && Permission.class.isAssignableFrom(info.serialClass())) {
            throw new SecurityException("the security manager denied a " + info.serialClass().getName());
        }
        Status status = judge(info);
        if (status == Status.REJECTED) {
            throw new IllegalStateException("the reply is too large, or holds a class that is not allowed: " + info.serialClass());
        }
        return status;
    }

    private static Status judge(FilterInfo info) {
        Class<?> type = info.serialClass();
        // Nested sets take exponential time to hash, and no reply has one inside another value.
        if (type == HashSet.class && info.depth() > 1) {
            return Status.REJECTED;
        }
        // This exception calls toString on a value of the sender's choice, which is where known gadget chains start.
        boolean plainException = type != null && Throwable.class.isAssignableFrom(type) && type.getClassLoader() == null
                && type != javax.management.BadAttributeValueExpException.class && info.depth() <= 32;
        // Some builds' stubs are proxies. Their interfaces and their handler are each checked on their own.
        return plainException || (type != null && Proxy.isProxyClass(type))
                ? Status.ALLOWED
                : ALLOWED.checkInput(info);
    }
}
