package jvmtap;

import java.lang.reflect.Array;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import javax.management.openmbean.CompositeData;

/** Writes open types as JSON. Anything else, and a number that is no integer, becomes null. */
final class Json {
    private static final int MAX_STRING_CHARS = 512;
    private static final int MAX_CHARS = 8_000_000;

    private final StringBuilder out = new StringBuilder();

    private Json() {}

    /** The value has more text than jvmtap accepts. */
    static final class TooLarge extends RuntimeException {
        private static final long serialVersionUID = 1;

        TooLarge() {
            super("the reply is too large");
        }
    }

    static String of(Object value) {
        Json json = new Json();
        json.write(value);
        return json.out.toString();
    }

    private void write(Object value) {
        if (out.length() > MAX_CHARS) {
            throw new TooLarge();
        } else if (value instanceof String) {
            writeString((String) value);
        } else if (value instanceof Long || value instanceof Integer || value instanceof Boolean) {
            out.append(value);
        } else if (value instanceof CompositeData) {
            CompositeData data = (CompositeData) value;
            Map<String, Object> fields = new HashMap<>();
            for (String key : data.getCompositeType().keySet()) {
                fields.put(key, data.get(key));
            }
            writeObject(fields);
        } else if (value instanceof Map) {
            writeObject((Map<?, ?>) value);
        } else if (value instanceof List) {
            writeArray(((List<?>) value).toArray());
        } else if (value != null && value.getClass().isArray()) {
            writeArray(value);
        } else {
            out.append("null");
        }
    }

    private void writeObject(Map<?, ?> fields) {
        String separator = "";
        out.append('{');
        for (Map.Entry<?, ?> field : fields.entrySet()) {
            out.append(separator);
            writeString(String.valueOf(field.getKey()));
            out.append(':');
            write(field.getValue());
            separator = ",";
        }
        out.append('}');
    }

    private void writeArray(Object array) {
        out.append('[');
        for (int i = 0; i < Array.getLength(array); i++) {
            out.append(i == 0 ? "" : ",");
            write(Array.get(array, i));
        }
        out.append(']');
    }

    private void writeString(String text) {
        out.append('"');
        for (int i = 0; i < Math.min(text.length(), MAX_STRING_CHARS); ) {
            int point = text.codePointAt(i);
            i += Character.charCount(point);
            if (point < ' ' || point == '"' || point == '\\') {
                out.append(point < 0x10 ? "\\u000" : "\\u00").append(Integer.toHexString(point));
            } else {
                out.appendCodePoint(Character.getType(point) == Character.SURROGATE ? 0xFFFD : point);
            }
        }
        out.append('"');
    }
}
