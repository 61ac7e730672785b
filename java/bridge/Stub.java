package jvmtap;

import java.io.ByteArrayInputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.rmi.UnmarshalException;
import java.util.Arrays;

/**
 * Where a remote object is, read off its serialised stub. The stub is never deserialised, because that alone dials the
 * host that it advertises.
 */
final class Stub {
    private static final String REFERENCE_TYPE = "UnicastRef";
    static final int ID_BYTES = 22;
    /** After the id come a flag and the end of the block. */
    private static final int TRAILER_BYTES = 2;

    final int port;
    final boolean needsTls;
    /** Its serialised ObjID. */
    final byte[] id;

    /** A reference has its type, a format if the type ends in 2, the host, the port, any socket factory, and the id. */
    Stub(byte[] bytes) throws IOException {
        String text = new String(bytes, StandardCharsets.ISO_8859_1);
        int type = text.indexOf(REFERENCE_TYPE);
        if (type < 0 || bytes.length < type + REFERENCE_TYPE.length() + ID_BYTES + TRAILER_BYTES) {
            throw new UnmarshalException("the reply is no RMI stub");
        }
        int afterType = type + REFERENCE_TYPE.length();
        int endpoint = text.charAt(afterType) == '2' ? afterType + 2 : afterType;
        DataInputStream in = new DataInputStream(new ByteArrayInputStream(bytes, endpoint, bytes.length));
        in.readUTF();
        port = in.readInt();
        needsTls = text.contains("SslRMIClientSocketFactory");
        id = Arrays.copyOfRange(bytes, bytes.length - TRAILER_BYTES - ID_BYTES, bytes.length - TRAILER_BYTES);
        if (port < 1 || port > 0xffff) {
            throw new UnmarshalException("the RMI stub has no valid port");
        }
    }
}
