import java.util.Arrays;
import java.util.SplittableRandom;

/** A fixed amount of work on a cache of about 130 MB, for comparing heap sizes and collectors with `jvmtap run`. */
public final class HeapTrade {
    private static final int ENTRIES = 400_000;
    private static final int REQUESTS = 10_000_000;

    public static void main(String[] arguments) {
        byte[][][] cache = new byte[ENTRIES][][];
        SplittableRandom random = new SplittableRandom(1);
        long checksum = 0;
        for (int request = 0; request < REQUESTS; request++) {
            byte[][] reply = {new byte[64], new byte[64], new byte[64], new byte[48]};
            reply[request & 3][request & 31] = (byte) request;
            checksum += Arrays.hashCode(reply[random.nextInt(4)]);
            if (request < ENTRIES) {
                cache[request] = reply;
            } else if (request % 16 == 0) {
                cache[random.nextInt(ENTRIES)] = reply;
            }
        }
        System.out.println(checksum + cache[0].length);
    }
}
