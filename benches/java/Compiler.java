import java.util.Arrays;
import javax.tools.ToolProvider;

/** javac, again and again in one JVM, as a build daemon runs it. Arguments: builds a second, then those of javac. */
public final class Compiler {
    public static void main(String[] arguments) throws Exception {
        String[] forJavac = Arrays.copyOfRange(arguments, 1, arguments.length);
        Pace.run(Double.parseDouble(arguments[0]), number -> {
            if (ToolProvider.getSystemJavaCompiler().run(null, null, null, forJavac) != 0) {
                throw new IllegalStateException("the build failed");
            }
        });
    }
}
