package jvmtap;

import java.util.List;
import java.util.Objects;

/** What the rules made of one leaf, remembered from reading to reading. */
final class Match {
    /** Two numbers with no character in common, to see whether a rule's groups take in the value. */
    private static final String[] PROBES = {"0", "-1.5E7"};

    /** The series' number on the Rust side. */
    long id;
    /** The last reading that had the leaf. */
    long seenIn = Long.MIN_VALUE;
    /** Whether every number gives the same series, so that it need not be matched again. */
    boolean isSteady;
    private boolean hasSeries;
    private Double fixedValue;
    private double factor;
    private String lastValue;

    /** Whether `value` needs the rules again. */
    boolean isOutdatedBy(Object value) {
        return !(isSteady && value instanceof Number) && !value.toString().equals(lastValue);
    }

    /** Applies the first rule that matches, and returns its series. */
    Rule.Series renew(List<Rule> rules, Leaf leaf, Object value) {
        String place = leaf.place();
        Rule.Series series = Rule.Series.NONE;
        isSteady = value instanceof Number;
        for (Rule rule : rules) {
            isSteady = isSteady && !rule.dependsOnValue(leaf, place);
            Rule.Series found = rule.apply(leaf, place, value.toString());
            if (found != null) {
                series = found;
                isSteady = isSteady && isSame(found, rule.apply(leaf, place, PROBES[value.toString().contains("0") ? 1 : 0]));
                break;
            }
        }
        lastValue = isSteady ? null : value.toString();
        hasSeries = !series.name.isEmpty();
        fixedValue = series.value;
        factor = series.factor;
        return series;
    }

    boolean isNeverExported() {
        return isSteady && !hasSeries;
    }

    /** Null where there is no series, or the value is text. */
    Double sample(Object value) {
        Object number = fixedValue != null ? fixedValue : value;
        if (!hasSeries || number instanceof String) {
            return null;
        }
        return number instanceof Boolean ? ((Boolean) number ? 1.0 : 0.0) : ((Number) number).doubleValue() * factor;
    }

    private static boolean isSame(Rule.Series one, Rule.Series other) {
        return other != null && one.definition().equals(other.definition()) && Objects.equals(one.value, other.value);
    }
}
