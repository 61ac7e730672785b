package jvmtap;

import java.io.IOException;
import java.io.ObjectStreamException;
import java.net.SocketTimeoutException;
import java.rmi.NoSuchObjectException;
import java.rmi.UnmarshalException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import javax.management.InstanceNotFoundException;
import javax.management.MBeanAttributeInfo;
import javax.management.MBeanInfo;
import javax.management.ObjectName;

/**
 * Fetches a bean's attributes, so that one which hangs, throws or cannot be read costs no other. A call that hangs holds a
 * thread of the target's, so it is watched, and not made again until it has returned.
 */
final class Fetcher {
    private static final int TIMEOUT_MILLIS = 3_000;
    /** With this many calls stuck, a bean that hangs is no longer searched for the attribute at fault. */
    private static final int MOST_STUCK_TO_SEARCH = 8;
    /** With this many, nothing is fetched. */
    static final int MOST_STUCK = 16;

    /** The calls that have not returned, by their bean and attribute. They outlast a change of the rules. */
    private final Map<List<Object>, Jrmp.Unanswered> stuck = new HashMap<>();
    private final Map<List<Object>, Outcome> prefetched = new HashMap<>();
    /** The failures since this was last reset, and the first one's description. */
    int failures;
    String firstFailure;

    /** A call, and the bean and attribute that it is about. */
    private static final class Request {
        final List<Object> subject;
        final Connector.Call call;

        Request(List<Object> subject, String method, Object... arguments) {
            this.subject = subject;
            call = new Connector.Call(method, arguments);
        }

        static Request of(Bean bean, List<Bean.Attribute> attributes) {
            String[] names = attributes.stream().map(attribute -> attribute.name).toArray(String[]::new);
            return names.length == 1
                    ? new Request(List.of(bean.name, names[0]), "getAttribute", bean.name, names[0], null)
                    : new Request(List.of(bean.name, "*"), "getAttributes", bean.name, names, null);
        }
    }

    /** What a call returned or threw. */
    private interface Outcome {
        Object get() throws IOException;
    }

    /** Makes the first calls for beans that gave no trouble last time, all at once. {@link #fetch} then takes the outcomes. */
    void prefetch(Connector remote, Collection<Bean> beans) throws IOException {
        prefetched.clear();
        List<Request> requests = new ArrayList<>();
        for (Bean bean : beans) {
            List<Bean.Attribute> together = bean.inMode(Bean.Mode.TOGETHER);
            if (!together.isEmpty() && bean.isSettled() && stuck.size() < MOST_STUCK_TO_SEARCH) {
                requests.add(Request.of(bean, together));
            }
        }
        remote.send(requests.stream().map(request -> request.call).collect(Collectors.toList()));
        for (Request request : requests) {
            try {
                Object value = receive(remote, request);
                prefetched.put(request.subject, () -> value);
            } catch (IOException e) {
                prefetched.put(request.subject, () -> {
                    throw e;
                });
                // The calls after it have gone with the socket.
                if (!remote.isOpen() || stuck.containsKey(request.subject)) {
                    return;
                }
            }
        }
    }

    int stuckCalls() {
        return stuck.size();
    }

    void forgetReturnedCalls() throws IOException {
        for (Iterator<Jrmp.Unanswered> calls = stuck.values().iterator(); calls.hasNext(); ) {
            Jrmp.Unanswered call = calls.next();
            if (!call.isStillRunning()) {
                call.close();
                calls.remove();
            }
        }
    }

    void close() throws IOException {
        for (Jrmp.Unanswered call : stuck.values()) {
            call.close();
        }
    }

    /** Null if the bean cannot be described now. */
    MBeanAttributeInfo[] describe(Connector remote, ObjectName bean) throws IOException {
        try {
            return Connection.expect(MBeanInfo.class, call(remote, new Request(List.of(bean), "getMBeanInfo", bean, null))).getAttributes();
        } catch (IOException e) {
            noteFailure(e, bean, "its description");
            return null;
        }
    }

    /** The values by name. An attribute that failed has none. */
    Map<String, Object> fetch(Connector remote, Bean bean) throws IOException {
        Map<String, Object> values = new HashMap<>();
        List<Bean.Attribute> together = bean.inMode(Bean.Mode.TOGETHER);
        if (together.size() > 1) {
            fetchTogether(remote, bean, together, values);
        } else if (together.size() == 1) {
            together.get(0).mode = Bean.Mode.ALONE;
        }
        for (Bean.Attribute attribute : bean.inMode(Bean.Mode.FAILED)) {
            count(bean.name, attribute.name, "its value cannot be sent, or is of a class that is not allowed");
        }
        for (Bean.Attribute attribute : bean.inMode(Bean.Mode.ALONE)) {
            fetchAlone(remote, bean, attribute, values);
        }
        return values;
    }

    private void fetchTogether(Connector remote, Bean bean, List<Bean.Attribute> together, Map<String, Object> values)
            throws IOException {
        try {
            values.putAll(Connection.byName(call(remote, Request.of(bean, together))));
            for (Bean.Attribute attribute : together) {
                if (!values.containsKey(attribute.name)) {
                    count(bean.name, attribute.name, "its getter failed");
                }
            }
        } catch (IOException e) {
            if (isGone(e) || (e instanceof SocketTimeoutException && stuck.size() > MOST_STUCK_TO_SEARCH)) {
                noteFailure(e, bean.name, "its attributes");
            } else {
                rethrowUnlessBeansOwn(e);
                bean.isSlow |= e instanceof SocketTimeoutException;
                together.forEach(attribute -> attribute.mode = Bean.Mode.ALONE);
            }
        }
    }

    private void fetchAlone(Connector remote, Bean bean, Bean.Attribute attribute, Map<String, Object> values)
            throws IOException {
        boolean isBeanStuck = stuck.containsKey(List.of(bean.name, "*"));
        if (isBeanStuck && !attribute.isProven && stuck.size() >= MOST_STUCK_TO_SEARCH) {
            count(bean.name, attribute.name, "a getter of the bean's hangs");
            return;
        }
        try {
            attribute.isProven = false;
            values.put(attribute.name, call(remote, Request.of(bean, List.of(attribute))));
            attribute.isProven = true;
            attribute.mode = bean.isSlow ? Bean.Mode.ALONE : Bean.Mode.TOGETHER;
        } catch (IOException e) {
            String constant = e instanceof Reply.NotAllowed ? ((Reply.NotAllowed) e).enumName() : null;
            if (constant != null) {
                values.put(attribute.name, constant);
                attribute.mode = Bean.Mode.ALONE;
                return;
            }
            noteFailure(e, bean.name, attribute.name);
            boolean isUnreadable = e instanceof UnmarshalException || e instanceof ObjectStreamException;
            attribute.mode = isUnreadable ? Bean.Mode.FAILED : Bean.Mode.ALONE;
        }
    }

    private Object call(Connector remote, Request request) throws IOException {
        Outcome early = prefetched.remove(request.subject);
        if (early != null) {
            return early.get();
        }
        if (stuck.containsKey(request.subject) || stuck.size() >= MOST_STUCK) {
            throw new SocketTimeoutException("an earlier call has not returned");
        }
        remote.send(List.of(request.call));
        return receive(remote, request);
    }

    private Object receive(Connector remote, Request request) throws IOException {
        try {
            return remote.receive(request.call.method, TIMEOUT_MILLIS);
        } catch (Jrmp.Unanswered call) {
            stuck.put(request.subject, call);
            checkAnswers(remote);
            throw new SocketTimeoutException("it did not return within " + TIMEOUT_MILLIS / 1000 + " s");
        } catch (RuntimeException e) {
            throw new UnmarshalException("the reply cannot be read", e);
        }
    }

    /** Fails the reading if it is the whole JVM that hangs. */
    private static void checkAnswers(Connector remote) throws JvmHangs {
        try {
            remote.call("getMBeanCount", (Object) null);
        } catch (IOException e) {
            throw new JvmHangs(e);
        }
    }

    private static final class JvmHangs extends IOException {
        private static final long serialVersionUID = 1;

        JvmHangs(IOException cause) {
            super(cause);
        }
    }

    /** Counts a failure that is the bean's own, and throws one that is the connection's. */
    private void noteFailure(IOException failure, ObjectName bean, String part) throws IOException {
        rethrowUnlessBeansOwn(failure);
        if (!isGone(failure)) {
            count(bean, part, Failure.describe(failure).get("message"));
        }
    }

    private static void rethrowUnlessBeansOwn(IOException failure) throws IOException {
        Throwable cause = failure.getCause();
        boolean isThrownByBean = failure instanceof Jrmp.Thrown
                && !(cause instanceof NoSuchObjectException || cause instanceof java.rmi.ServerError);
        boolean isUnreadable = failure instanceof UnmarshalException || failure instanceof ObjectStreamException;
        if (!isThrownByBean && !isUnreadable && !(failure instanceof SocketTimeoutException)) {
            throw failure;
        }
    }

    private static boolean isGone(IOException failure) {
        return failure.getCause() instanceof InstanceNotFoundException;
    }

    void count(ObjectName bean, String part, String reason) {
        // The JVM's own pools throw for each kind of threshold that they lack, which is no fault.
        boolean isExpected = bean.getDomain().equals("java.lang") && part.contains("UsageThreshold");
        if (!isExpected && failures++ == 0) {
            firstFailure = part + " of " + bean + ": " + reason;
        }
    }
}
