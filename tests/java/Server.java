import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.concurrent.CompletableFuture;

/** An HTTP server of a kind that the OpenTelemetry agent traces. */
final class Server {
    private Server() {}

    /** Returns the port. */
    static long[] start() throws IOException {
        HttpServer server = HttpServer.create(new InetSocketAddress(InetAddress.getByName("127.0.0.1"), 0), 0);
        server.createContext("/", exchange -> {
            if (exchange.getRequestURI().getPath().equals("/during-a-pause")) {
                // On another thread, so that the request is a bystander.
                CompletableFuture.runAsync(System::gc).join();
            }
            exchange.sendResponseHeaders(204, -1);
            exchange.close();
        });
        server.start();
        return new long[] {server.getAddress().getPort()};
    }
}
