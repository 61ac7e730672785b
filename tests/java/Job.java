import java.io.File;
import java.io.IOException;
import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.util.List;

/**
 * A batch job for the Parallel collector. It works for the given milliseconds, prints its own account of itself as
 * lines of a key and a number, and ends at once, so that whoever measures it has no quiet time in which to catch up.
 */
public final class Job {
    private Job() {}

    public static void main(String[] arguments) throws IOException {
        List<GarbageCollectorMXBean> collectors = ManagementFactory.getGarbageCollectorMXBeans();
        long end = System.nanoTime() + Long.parseLong(arguments[0]) * 1_000_000;
        Heap.retain(250_000);
        do {
            Heap.allocate(300);
            Heap.collect(1);
        } while (System.nanoTime() < end);

        long total = 0;
        long gc = 0;
        long jit = 0;
        for (File task : new File("/proc/self/task").listFiles()) {
            String name = lines(task, "comm").get(0);
            long nanos = Long.parseLong(lines(task, "schedstat").get(0).split(" ")[0]);
            total += nanos;
            gc += name.contains("GC Thread#") || name.equals("VM Thread") ? nanos : 0;
            jit += name.contains("Compiler") ? nanos : 0;
        }
        long pauses = 0;
        long pauseMillis = 0;
        for (GarbageCollectorMXBean collector : collectors) {
            pauses += collector.getCollectionCount();
            pauseMillis += collector.getCollectionTime();
        }
        print("total", total / 1e9);
        print("gc", gc / 1e9);
        print("jit", jit / 1e9);
        print("pauses", pauses);
        print("pause_seconds", pauseMillis / 1e3);
        for (String line : lines(new File("/proc/self"), "status")) {
            if (line.startsWith("VmHWM:")) {
                print("peak_bytes", Long.parseLong(line.substring(6, line.length() - 3).trim()) * 1024.0);
            }
        }
    }

    private static List<String> lines(File folder, String name) throws IOException {
        return Files.readAllLines(new File(folder, name).toPath());
    }

    private static void print(String key, double value) {
        System.out.println(key + " " + value);
    }
}
