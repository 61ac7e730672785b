import java.util.SplittableRandom;

/**
 * A service whose replies are garbage at once, or stay for a while in a window, or replace an entry of a cache.
 * Arguments: MB allocated a second, MB of cache, percent of replies cached, MB of window, percent of replies kept in it.
 */
public final class Service {
    private static final int REPLY_BYTES = 1_000;
    private static final int PARTS = 8;

    private static volatile Object lastReply;

    private static final class Part {
        final byte[] text = new byte[84];
        final Part next;

        Part(Part next) {
            this.next = next;
        }
    }

    public static void main(String[] arguments) throws Exception {
        double perSecond = Double.parseDouble(arguments[0]) * 1e6 / REPLY_BYTES;
        Part[] cache = filled(arguments[1]);
        double cached = Double.parseDouble(arguments[2]) / 100;
        Part[] window = filled(arguments[3]);
        double kept = Double.parseDouble(arguments[4]) / 100;
        SplittableRandom random = new SplittableRandom(1);
        int[] oldest = {0};
        Pace.run(perSecond, number -> {
            Part reply = reply();
            lastReply = reply;
            double fate = random.nextDouble();
            if (fate < cached) {
                cache[random.nextInt(cache.length)] = reply;
            } else if (fate < cached + kept) {
                window[oldest[0]] = reply;
                oldest[0] = (oldest[0] + 1) % window.length;
            }
        });
    }

    private static Part[] filled(String megabytes) {
        Part[] replies = new Part[(int) (Double.parseDouble(megabytes) * 1e6 / REPLY_BYTES)];
        for (int place = 0; place < replies.length; place++) {
            replies[place] = reply();
        }
        return replies;
    }

    private static Part reply() {
        Part reply = null;
        for (int part = 0; part < PARTS; part++) {
            reply = new Part(reply);
        }
        return reply;
    }
}
