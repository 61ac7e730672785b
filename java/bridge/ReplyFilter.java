package jvmtap;

import java.io.ObjectInputFilter;
import java.util.HashSet;

/** The classes that a target's replies may hold: open types, JMX's and RMI's envelopes, and the JDK's exceptions. */
final class ReplyFilter implements ObjectInputFilter {
    private static final ObjectInputFilter ALLOWED = ObjectInputFilter.Config.createFilter(String.join(";",
            "maxdepth=32", "maxarray=1000000", "maxrefs=2000000", "maxbytes=16000000",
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
            "java.rmi.dgc.Lease", "java.rmi.dgc.VMID",
            "java.rmi.server.RemoteObject", "java.rmi.server.RemoteStub", "java.rmi.server.UID",
            "!*"));

    @Override
    public Status checkInput(FilterInfo info) {
        Class<?> type = info.serialClass();
        // Nested sets take exponential time to hash, and no reply has one inside another value.
        if (type == HashSet.class && info.depth() > 1) {
            return Status.REJECTED;
        }
        // This exception calls toString on a value of the sender's choice, which is where known gadget chains start.
        boolean plainException = type != null && Throwable.class.isAssignableFrom(type) && type.getClassLoader() == null
                && type != javax.management.BadAttributeValueExpException.class && info.depth() <= 32;
        return plainException ? Status.ALLOWED : ALLOWED.checkInput(info);
    }
}
