import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.management.JMException;
import javax.management.ObjectName;

/** A stand-in for how JDK 26 names its threads to the kernel (JDK-8368124). */
final class KernelNames {
    private static final Pattern LONG_NAME = Pattern.compile("(?m)^\"(.{7}).{3,}(.{6})\" .* nid=(\\d+) ");

    private KernelNames() {}

    /** Leaves out the middle of each running thread's name that is too long. Returns how many were. Needs JDK 21. */
    static long[] shorten() throws IOException, JMException {
        Object dump = ManagementFactory.getPlatformMBeanServer().invoke(
                new ObjectName("com.sun.management:type=DiagnosticCommand"),
                "threadPrint",
                new Object[] {new String[0]},
                new String[] {String[].class.getName()});
        long renamed = 0;
        for (Matcher thread = LONG_NAME.matcher((String) dump); thread.find(); renamed++) {
            byte[] name = (thread.group(1) + ".." + thread.group(2)).getBytes(StandardCharsets.UTF_8);
            Files.write(Paths.get("/proc/self/task", thread.group(3), "comm"), name);
        }
        return new long[] {renamed};
    }
}
