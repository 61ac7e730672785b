package jvmtap;

import java.io.EOFException;
import java.io.InvalidClassException;
import java.net.SocketException;
import java.net.SocketTimeoutException;
import java.rmi.NoSuchObjectException;
import java.rmi.ServerError;
import java.rmi.ServerException;
import java.util.Map;
import javax.management.JMException;
import javax.management.JMRuntimeException;

/** Sorts an exception by what it proves, so that the user gets a remedy that fits. */
final class Failure {
    private static final int MAX_CAUSES = 8;

    private Failure() {}

    static Map<String, String> describe(Throwable error) {
        Throwable root = error;
        for (int depth = 0; depth < MAX_CAUSES && root.getCause() != null; depth++) {
            root = root.getCause();
        }
        return Map.of("kind", kind(error, root), "message", root.toString());
    }

    private static String kind(Throwable error, Throwable root) {
        String message = String.valueOf(root.getMessage());
        if (error instanceof JMException || error instanceof JMRuntimeException) {
            return "reply"; // One bean's own exception, whatever its class.
        }
        // The target's filter comes back as a ServerException. Ours does not.
        if (root instanceof SecurityException
                || (error instanceof ServerException && root instanceof InvalidClassException)) {
            return "refused";
        }
        boolean isRemote = isThrownByTarget(error);
        if (root instanceof SocketTimeoutException || (isRemote && root instanceof OutOfMemoryError)) {
            return "hung";
        }
        if (!isRemote && (root instanceof OutOfMemoryError || message.contains("Too many open files"))) {
            return "shortage";
        }
        if (root instanceof SocketException || root instanceof EOFException || root instanceof NoSuchObjectException) {
            return "lost";
        }
        return isRemote || !isOwnBug(error, root) ? "reply" : "unknown";
    }

    private static boolean isThrownByTarget(Throwable error) {
        // RMI throws the exceptions that it does not wrap as they are, from this method.
        for (StackTraceElement frame : error.getStackTrace()) {
            if (frame.getMethodName().equals("exceptionReceivedFromServer")) {
                return true;
            }
        }
        return error instanceof ServerException || error instanceof ServerError;
    }

    /** A reply that cannot be read gives a checked exception. An unchecked one is a bug. */
    private static boolean isOwnBug(Throwable error, Throwable root) {
        if (error instanceof Json.TooLarge) {
            return false;
        }
        return error instanceof RuntimeException || error instanceof Error || root instanceof LinkageError;
    }
}
