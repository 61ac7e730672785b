package jvmtap;

import java.io.IOException;
import java.io.ObjectInputFilter;
import java.io.UncheckedIOException;
import java.rmi.server.RMISocketFactory;
import java.util.Arrays;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import javax.management.ObjectName;

/** The one entry point from Rust: a request of lines in, JSON out. What to ask for is decided on the Rust side. */
final class Bridge {
    private static final LoopbackSockets SOCKETS = new LoopbackSockets();
    private static final Map<String, Connection> CONNECTIONS = new ConcurrentHashMap<>();
    private static volatile RecordingReader recording;

    static {
        ObjectInputFilter.Config.setSerialFilter(new ReplyFilter());
        try {
            RMISocketFactory.setSocketFactory(SOCKETS);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    private Bridge() {}

    /** Takes a connection's key, an operation and its arguments. Returns {"Ok": value} or {"Err": failure}. */
    static String call(String request) {
        try {
            String[] lines = request.split("\n", -1);
            return Json.of(Map.of("Ok", dispatch(lines[0], lines[1], Arrays.copyOfRange(lines, 2, lines.length))));
        } catch (Exception | VirtualMachineError | LinkageError e) {
            return Json.of(Map.of("Err", Failure.describe(e)));
        }
    }

    private static Object dispatch(String key, String operation, String[] arguments) throws Exception {
        Connection connection = CONNECTIONS.get(key);
        switch (operation) {
            case "open":
                String[] credentials = arguments.length > 1 ? Arrays.copyOfRange(arguments, 1, 3) : null;
                CONNECTIONS.put(key, new Connection(arguments[0], credentials, SOCKETS));
                return true;
            case "close":
                // There is none if opening it failed.
                if (connection != null) {
                    CONNECTIONS.remove(key).close(Boolean.parseBoolean(arguments[0]));
                }
                return true;
            case "names":
                return connection.names(new ObjectName(arguments[0]));
            case "get":
                return connection.attributes(new ObjectName(arguments[0]), arguments[1].split(","));
            case "threads":
                return connection.askAboutThreads(arguments[0], arguments[1], arguments[2]);
            case "subscribe":
                connection.subscribe(arguments);
                return true;
            case "collections":
                return connection.collections(Long.parseLong(arguments[0]));
            case "has-module":
                return ModuleLayer.boot().findModule(arguments[0]).isPresent();
            case "open-recording":
                recording = new RecordingReader(arguments[0], arguments[1].split(","));
                return true;
            case "next-events":
                return recording.nextBatch();
            default:
                throw new IllegalArgumentException(operation);
        }
    }
}
