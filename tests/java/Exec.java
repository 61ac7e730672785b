import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** A restart in place, which keeps the process id, as Jenkins does it. */
final class Exec {
    private Exec() {}

    /** Replaces this JVM with a new {@link Target}. The library is built from tests/fixtures/c/exec.c. */
    @SuppressWarnings("restricted") // JDK 24 and later warn of loading a library.
    static void restart(String library, String[] flags) {
        List<String> command = new ArrayList<>();
        command.add(System.getProperty("java.home") + "/bin/java");
        command.addAll(Arrays.asList(flags));
        command.addAll(Arrays.asList("-cp", System.getProperty("java.class.path"), "Target"));
        System.load(library);
        execv(command.toArray(new String[0]));
        throw new IllegalStateException("cannot run " + command);
    }

    private static native void execv(String[] command);
}
