package jvmtap;

import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Proxy;
import java.net.ServerSocket;
import java.net.Socket;
import java.rmi.Remote;
import java.rmi.server.RMISocketFactory;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Makes every socket that RMI uses: to loopback whatever host the target advertises, and with timeouts. */
final class LoopbackSockets extends RMISocketFactory {
    private static final int TIMEOUT_MILLIS = Integer.getInteger("sun.rmi.transport.tcp.responseTimeout");
    private static final Pattern ENDPOINT = Pattern.compile(":(\\d+)\\]\\(");

    private final Set<Socket> sockets = ConcurrentHashMap.newKeySet();

    /** A stub's description is the only public way to its port. */
    static int portOf(Remote stub) {
        Matcher endpoint = ENDPOINT.matcher(stub.toString());
        return endpoint.find() ? Integer.parseInt(endpoint.group(1)) : -1;
    }

    @Override
    public Socket createSocket(String advertisedHost, int port) throws IOException {
        closeAll(-1);
        Socket socket = new Socket(Proxy.NO_PROXY);
        try {
            socket.setSoTimeout(TIMEOUT_MILLIS);
            socket.connect(new InetSocketAddress(InetAddress.getLoopbackAddress(), port), TIMEOUT_MILLIS);
        } catch (IOException e) {
            socket.close();
            throw e;
        }
        sockets.add(socket);
        return socket;
    }

    @Override
    public ServerSocket createServerSocket(int port) throws IOException {
        throw new IOException("the bridge never listens");
    }

    /** Closes the sockets that RMI would keep idle for a target that has gone, and forgets closed ones. */
    void closeAll(int port) throws IOException {
        for (Socket socket : sockets) {
            if (socket.getPort() == port || socket.isClosed()) {
                sockets.remove(socket);
                socket.close();
            }
        }
    }
}
