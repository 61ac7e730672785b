package jvmtap;

import java.io.IOException;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.TreeMap;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import javax.management.MBeanAttributeInfo;
import javax.management.ObjectName;
import javax.management.openmbean.CompositeData;
import javax.management.openmbean.TabularData;

/**
 * Reads one JVM's MBeans under a rule set. A reading comes in short batches, so that the Rust side can look at the JVM's
 * heap between them. A series is defined once, and after that only its number and value are sent.
 */
final class MBeanReader {
    private static final long BATCH_NANOS = TimeUnit.MILLISECONDS.toNanos(20);
    /** Their calls must fit the socket's buffers, since the target may be waiting to write its replies meanwhile. */
    private static final int BEANS_AT_ONCE = 48;
    /** One table can make more than a reply may hold. */
    private static final int DEFINITIONS_AT_ONCE = 2_000;
    /** A bean is described again after this long at first, and then ever more seldom. */
    private static final long FIRST_DESCRIBE_INTERVAL = TimeUnit.SECONDS.toNanos(10);
    private static final long LAST_DESCRIBE_INTERVAL = TimeUnit.MINUTES.toNanos(10);
    private static final int DESCRIBE_BACK_OFF = 8;

    private final Fetcher fetcher = new Fetcher();
    private RuleSet ruleSet;
    private Map<ObjectName, Bean> beans = new HashMap<>();
    private Queue<Bean> unread = new ArrayDeque<>();
    private long reading;
    private long lastId;
    /** Those that have been taken from `unread` and asked for together. */
    private final Queue<Bean> group = new ArrayDeque<>();
    private final Queue<Object> definitions = new ArrayDeque<>();
    /** Numbers and values in turn. A value is the bits of a double, since JSON has no NaN. */
    private List<Long> samples = new ArrayList<>();

    void use(RuleSet rules) {
        ruleSet = rules;
        beans = new HashMap<>();
    }

    void close() throws IOException {
        fetcher.close();
    }

    /** Lists the beans, and returns how many there are. With `afresh`, every series is defined again. */
    int begin(Connection connection, boolean afresh) throws IOException {
        reading += afresh ? 2 : 1;
        fetcher.forgetReturnedCalls();
        fetcher.failures = 0;
        group.clear();
        definitions.clear();
        samples.clear();
        Map<ObjectName, Bean> listed = new HashMap<>();
        // In a fixed order, so that of two series that clash, the same one is always kept.
        Map<String, Bean> wanted = new TreeMap<>();
        for (ObjectName pattern : ruleSet.included) {
            for (ObjectName name : connection.query(pattern)) {
                Bean bean = beans.get(name);
                if (bean != null || !ruleSet.excludes(name)) {
                    bean = bean != null ? bean : new Bean(name, ruleSet);
                    listed.put(bean.name, bean);
                    if (!bean.rules.isEmpty()) {
                        wanted.put(bean.name.getCanonicalName(), bean);
                    }
                }
            }
        }
        beans = listed;
        unread = new ArrayDeque<>(wanted.values());
        return unread.size();
    }

    Map<String, Object> readOn(Connection connection) throws IOException {
        long end = System.nanoTime() + BATCH_NANOS;
        while (hasBeansLeft() && definitions.size() < DEFINITIONS_AT_ONCE && System.nanoTime() - end < 0) {
            if (group.isEmpty()) {
                while (group.size() < BEANS_AT_ONCE && !unread.isEmpty()) {
                    group.add(unread.remove());
                }
                fetcher.prefetch(connection.remote, group);
            }
            readCountingFailures(connection.remote, group.remove());
        }
        List<Object> sentDefinitions = new ArrayList<>();
        while (sentDefinitions.size() < DEFINITIONS_AT_ONCE && !definitions.isEmpty()) {
            sentDefinitions.add(definitions.remove());
        }
        // No sample may come before its definition.
        List<Long> sentSamples = List.of();
        if (definitions.isEmpty()) {
            sentSamples = samples;
            samples = new ArrayList<>();
        }
        return Map.of(
                "definitions", sentDefinitions,
                "samples", sentSamples,
                "is_last", !hasBeansLeft() && definitions.isEmpty(),
                "failures", fetcher.failures,
                "first_failure", fetcher.failures == 0 ? "" : fetcher.firstFailure,
                "stuck_calls", fetcher.stuckCalls(),
                "has_given_up", fetcher.stuckCalls() >= Fetcher.MOST_STUCK);
    }

    private boolean hasBeansLeft() {
        return !group.isEmpty() || !unread.isEmpty();
    }

    private void readCountingFailures(Connector remote, Bean bean) throws IOException {
        int earlierFailures = fetcher.failures;
        try {
            if (!bean.defeatsPattern) {
                read(remote, bean);
            }
        } catch (RulePattern.TooSlow | StackOverflowError e) {
            bean.defeatsPattern = true;
        } catch (RuntimeException e) {
            fetcher.count(bean.name, "the attributes", e.toString());
        }
        if (bean.defeatsPattern) {
            fetcher.count(bean.name, "the attributes", "a pattern takes too long on them");
        }
        // An attribute that begins to fail may be one that a new bean of the same name lacks.
        if (fetcher.failures - earlierFailures > bean.failures) {
            bean.describeAt = System.nanoTime();
        }
        bean.failures = fetcher.failures - earlierFailures;
    }

    private void read(Connector remote, Bean bean) throws IOException {
        if (bean.needsDescribing()) {
            describe(remote, bean);
        }
        Map<String, Object> values = fetcher.fetch(remote, bean);
        if (values.isEmpty() && bean.customizer.extraMetrics.isEmpty()) {
            return;
        }
        takeLabels(bean, values);
        Map<String, String> keys = bean.keys();
        for (Map<String, String> extra : bean.customizer.extraMetrics) {
            Leaf leaf = bean.leaf(keys, extra.get("name"), extra.get("description"));
            sample(bean, bean.extraMatches.computeIfAbsent(leaf.name, name -> new Match()), leaf, valueOf(extra));
        }
        for (Bean.Attribute attribute : bean.attributes.values()) {
            if (values.containsKey(attribute.name)) {
                sampleAll(bean, attribute, bean.leaf(keys, attribute.name, attribute.description), values.get(attribute.name));
            }
        }
    }

    private void describe(Connector remote, Bean bean) throws IOException {
        MBeanAttributeInfo[] described = fetcher.describe(remote, bean.name);
        if (described != null) {
            bean.describe(described, ruleSet);
            long next = Math.max(DESCRIBE_BACK_OFF * bean.describeInterval, FIRST_DESCRIBE_INTERVAL);
            bean.describeInterval = Math.min(next, LAST_DESCRIBE_INTERVAL);
            // Spread out, so that no one reading bears them all.
            bean.describeAt = System.nanoTime() + ThreadLocalRandom.current().nextLong(bean.describeInterval / 2, bean.describeInterval);
        }
    }

    /** The labels of "attributesAsLabels". When they change, so do all of the bean's series. */
    private static void takeLabels(Bean bean, Map<String, Object> values) {
        List<String> labels = new ArrayList<>();
        for (String name : bean.customizer.attributesAsLabels) {
            if (values.get(name) != null) {
                labels.addAll(List.of(name, values.get(name).toString()));
            }
        }
        if (!labels.equals(bean.labels)) {
            bean.labels = labels;
            bean.extraMatches.clear();
            bean.attributes.values().forEach(attribute -> attribute.matches.clear());
        }
    }

    private static Object valueOf(Map<String, String> extra) {
        String value = extra.get("value");
        switch (extra.get("type")) {
            case "boolean":
                return Boolean.valueOf(value);
            case "integer":
                return Long.valueOf(value);
            case "real":
                return Double.valueOf(value);
            default:
                return value;
        }
    }

    private void sampleAll(Bean bean, Bean.Attribute attribute, Leaf root, Object value) {
        root.flatten(value, (leaf, single) -> {
            String key = leaf == root ? "" : leaf.place() + leaf.name;
            sample(bean, attribute.matches.computeIfAbsent(key, absent -> new Match()), leaf, single);
        });
        attribute.matches.values().removeIf(match -> match.seenIn != reading);
        // A null may become a number, and open data may gain items.
        boolean mayChange = value == null || value instanceof CompositeData || value instanceof TabularData;
        boolean isLabel = bean.customizer.attributesAsLabels.contains(attribute.name);
        if (!mayChange && !isLabel && attribute.matches.values().stream().allMatch(Match::isNeverExported)) {
            attribute.mode = Bean.Mode.UNUSED;
        }
    }

    private void sample(Bean bean, Match match, Leaf leaf, Object value) {
        // The Rust side keeps only the definitions of the last reading.
        boolean isForgotten = match.seenIn < reading - 1;
        match.seenIn = reading;
        if (isForgotten || match.isOutdatedBy(value)) {
            Rule.Series series = match.renew(bean.rules, leaf, value);
            if (match.sample(value) != null) {
                series.labels.addAll(bean.labels);
                match.id = ++lastId;
                definitions.add(List.of(match.id, series.definition()));
            }
        }
        Double sample = match.sample(value);
        if (sample != null) {
            samples.add(match.id);
            samples.add(Double.doubleToLongBits(sample));
        }
    }
}
