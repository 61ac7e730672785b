package jvmtap;

import java.util.ArrayList;
import java.util.Date;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BiConsumer;
import javax.management.openmbean.CompositeData;
import javax.management.openmbean.TabularData;

/** The place of one single value: an attribute, or an item within its composite or tabular data. */
final class Leaf {
    final String domain;
    /** The bean's keys as they were registered, and then the index of each table's row. */
    final Map<String, String> keys;
    /** The composite values around it. */
    final List<String> path;
    final String name;
    final String description;

    Leaf(String domain, Map<String, String> keys, List<String> path, String name, String description) {
        this.domain = domain;
        this.keys = keys;
        this.path = path;
        this.name = name;
        this.description = description;
    }

    /** The start of what patterns are matched against, as in "java.lang<type=Memory". */
    static String head(String domain, Map<String, String> keys) {
        StringBuilder text = new StringBuilder(domain).append('<');
        String separator = "";
        for (Map.Entry<String, String> key : keys.entrySet()) {
            text.append(separator).append(key.getKey()).append('=').append(key.getValue());
            separator = ", ";
        }
        return text.toString();
    }

    /** All before its name, as in "java.lang<type=Memory><HeapMemoryUsage>". */
    String place() {
        return head(domain, keys) + "><" + String.join(", ", path) + ">";
    }

    /** Gives each number, boolean and text within `value`, with its leaf. Dates are seconds, and enums are text. */
    void flatten(Object value, BiConsumer<Leaf, Object> found) {
        if (value instanceof Number || value instanceof String || value instanceof Boolean) {
            found.accept(this, value);
        } else if (value instanceof Date) {
            found.accept(this, ((Date) value).getTime() / 1000.0);
        } else if (value instanceof Enum) {
            found.accept(this, value.toString());
        } else if (value instanceof CompositeData) {
            CompositeData data = (CompositeData) value;
            for (String item : data.getCompositeType().keySet()) {
                within(data, keys, item).flatten(data.get(item), found);
            }
        } else if (value instanceof TabularData) {
            List<String> index = ((TabularData) value).getTabularType().getIndexNames();
            for (Object row : ((TabularData) value).values()) {
                flattenRow((CompositeData) row, index, found);
            }
        }
    }

    /** A column called "value" takes the name of its table. */
    private void flattenRow(CompositeData row, List<String> index, BiConsumer<Leaf, Object> found) {
        Map<String, String> rowKeys = new LinkedHashMap<>(keys);
        for (String column : index) {
            addKey(rowKeys, column, row.get(column));
        }
        for (String column : row.getCompositeType().keySet()) {
            if (!index.contains(column)) {
                Leaf cell = within(row, rowKeys, column);
                Leaf named = column.equalsIgnoreCase("value") ? new Leaf(domain, rowKeys, path, name, cell.description) : cell;
                named.flatten(row.get(column), found);
            }
        }
    }

    /** A key that is taken gets an underscore, and a composite one gives a key for each item. */
    private static void addKey(Map<String, String> keys, String column, Object value) {
        String key = column;
        while (keys.containsKey(key)) {
            key += "_";
        }
        if (value instanceof CompositeData) {
            CompositeData data = (CompositeData) value;
            for (String item : data.getCompositeType().keySet()) {
                keys.put(key + "_" + item, String.valueOf(data.get(item)));
            }
        } else if (value != null) {
            keys.put(key, value.toString());
        }
    }

    private Leaf within(CompositeData data, Map<String, String> itemKeys, String item) {
        List<String> itemPath = new ArrayList<>(path);
        itemPath.add(name);
        return new Leaf(domain, itemKeys, itemPath, item, data.getCompositeType().getDescription());
    }
}
