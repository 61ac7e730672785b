import java.io.DataInputStream;
import java.io.IOException;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.charset.StandardCharsets;

/** Accepts OTLP/HTTP and prints the text in each request on one line. Needs only java.base, so it runs in the image. */
public final class Collector {
    private static final String OK =
            "HTTP/1.1 200 OK\r\nContent-Type: application/x-protobuf\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";

    @SuppressWarnings("deprecation")
    public static void main(String[] arguments) throws IOException {
        try (ServerSocket server = new ServerSocket(4318)) {
            while (true) {
                try (Socket socket = server.accept()) {
                    DataInputStream in = new DataInputStream(socket.getInputStream());
                    int length = 0;
                    for (String line = in.readLine(); line != null && !line.isEmpty(); line = in.readLine()) {
                        if (line.toLowerCase().startsWith("content-length:")) {
                            length = Integer.parseInt(line.split(":")[1].trim());
                        }
                    }
                    String body = new String(in.readNBytes(length), StandardCharsets.ISO_8859_1);
                    System.out.println(body.replaceAll("[^!-~]+", " "));
                    socket.getOutputStream().write(OK.getBytes(StandardCharsets.ISO_8859_1));
                } catch (IOException dropped) {
                    System.err.println(dropped);
                }
            }
        }
    }
}
