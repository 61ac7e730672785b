package jvmtap;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.ObjectInputStream;
import java.rmi.MarshalledObject;
import java.rmi.NotBoundException;
import java.rmi.registry.LocateRegistry;
import java.util.ArrayList;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import javax.management.Attribute;
import javax.management.InstanceNotFoundException;
import javax.management.JMException;
import javax.management.ObjectName;
import javax.management.openmbean.CompositeData;
import javax.management.remote.NotificationResult;
import javax.management.remote.TargetedNotification;
import javax.management.remote.rmi.RMIConnection;
import javax.management.remote.rmi.RMIServer;

/**
 * One target's connector, spoken to directly. JMXConnector would add threads that send heartbeats, fetch
 * notifications and reconnect at their own pace, all at the target's cost.
 */
final class Connection {
    private static final String STUB_MARKER = "/stub/";
    private static final int NOTIFICATIONS_PER_FETCH = 100;

    private final LoopbackSockets sockets;
    private final int port;
    private RMIConnection remote;
    private long nextNotification = -1;

    /** The credentials are a user and a password, or null. */
    Connection(String address, String[] credentials, LoopbackSockets sockets)
            throws IOException, ClassNotFoundException, NotBoundException, JMException {
        RMIServer server = address.contains(STUB_MARKER) ? decodeStub(address) : lookUp(address);
        this.sockets = sockets;
        port = LoopbackSockets.portOf(server);
        try {
            remote = server.newClient(credentials);
            rehearseFailure();
        } catch (IOException | JMException | RuntimeException e) {
            // Each socket that RMI keeps holds a thread in the target.
            sockets.closeAll(port);
            throw e;
        }
    }

    /**
     * Has the target lose a connection and fail a request while its heap has room. Both happen when the heap fills
     * during a request, and a class that is first used then fails to initialise, for the application too.
     */
    private void rehearseFailure() throws IOException, JMException {
        sockets.createSocket("", port).close();
        attributes(new ObjectName("jvmtap:type=Absent"), new String[0]);
    }

    private static RMIServer decodeStub(String address) throws IOException, ClassNotFoundException {
        byte[] stub = Base64.getDecoder().decode(address.substring(address.indexOf(STUB_MARKER) + STUB_MARKER.length()));
        try (ObjectInputStream in = new ObjectInputStream(new ByteArrayInputStream(stub))) {
            return (RMIServer) in.readObject();
        }
    }

    /** Asks the registry that an address such as ".../rmi://host:9010/jmxrmi" names. JNDI would follow references. */
    private static RMIServer lookUp(String address) throws IOException, NotBoundException {
        int registryPort = Integer.parseInt(address.substring(address.lastIndexOf(':') + 1, address.lastIndexOf('/')));
        return (RMIServer) LocateRegistry.getRegistry("127.0.0.1", registryPort).lookup("jmxrmi");
    }

    /** A connector that has stopped answering is not told; it drops idle clients by itself. */
    void close(boolean answers) throws IOException {
        try {
            if (answers) {
                remote.close();
            }
        } finally {
            remote = null;
            sockets.closeAll(port);
            // RMI keeps a thread for each endpoint until its stubs are collected.
            System.gc();
        }
    }

    List<String> names(ObjectName pattern) throws IOException {
        List<String> names = new ArrayList<>();
        for (ObjectName name : remote.queryNames(pattern, null, null)) {
            names.add(name.getCanonicalName());
        }
        return names;
    }

    /** Attributes that the bean lacks are left out, and a bean that has gone has none. */
    Map<String, Object> attributes(ObjectName bean, String[] names) throws IOException, JMException {
        Map<String, Object> values = new HashMap<>();
        try {
            for (Attribute attribute : remote.getAttributes(bean, names, null).asList()) {
                values.put(attribute.getName(), attribute.getValue());
            }
        } catch (InstanceNotFoundException gone) {
            return Map.of();
        }
        return values;
    }

    /** Calls a ThreadMXBean operation with thread ids and a stack depth, each left out if it is empty. */
    Object askAboutThreads(String operation, String ids, String depth) throws IOException, JMException {
        List<Object> arguments = new ArrayList<>();
        List<String> signature = new ArrayList<>();
        if (!ids.isEmpty()) {
            String[] words = ids.split(",");
            long[] numbers = new long[words.length];
            for (int i = 0; i < words.length; i++) {
                numbers[i] = Long.parseLong(words[i]);
            }
            arguments.add(numbers);
            signature.add(long[].class.getName());
        }
        if (!depth.isEmpty()) {
            arguments.add(Integer.valueOf(depth));
            signature.add(int.class.getName());
        }
        ObjectName threading = new ObjectName("java.lang:type=Threading");
        Object result = remote.invoke(
                threading, operation, new MarshalledObject<>(arguments.toArray()), signature.toArray(new String[0]), null);
        return result == null ? List.of() : result;
    }

    void subscribe(String[] beans) throws IOException, JMException {
        ObjectName[] names = new ObjectName[beans.length];
        for (int i = 0; i < beans.length; i++) {
            names[i] = new ObjectName(beans[i]);
        }
        nextNotification = remote.fetchNotifications(-1, 0, 0).getNextSequenceNumber();
        remote.addNotificationListeners(names, new MarshalledObject<?>[names.length], null);
    }

    /** Waits for GC notifications, and returns them without their bulky memory tables. */
    Map<String, Object> collections(long timeoutMillis) throws IOException {
        NotificationResult result = remote.fetchNotifications(nextNotification, NOTIFICATIONS_PER_FETCH, timeoutMillis);
        boolean lost = result.getEarliestSequenceNumber() > nextNotification;
        nextNotification = result.getNextSequenceNumber();
        List<Object> collections = new ArrayList<>();
        for (TargetedNotification targeted : result.getTargetedNotifications()) {
            if (targeted.getNotification().getType().equals("com.sun.management.gc.notification")) {
                CompositeData data = (CompositeData) targeted.getNotification().getUserData();
                CompositeData info = (CompositeData) data.get("gcInfo");
                collections.add(List.of(data.get("gcName"), info.get("id"), info.get("startTime"), info.get("endTime")));
            }
        }
        boolean more = result.getTargetedNotifications().length == NOTIFICATIONS_PER_FETCH;
        return Map.of("collections", collections, "lost", lost, "more", more);
    }
}
