package jvmtap;

import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** A rule's pattern, and what can be told of its matches before a value has been fetched. */
final class RulePattern {
    /** The most characters that one match may look at. A pattern that backtracks without end must not hold a reading. */
    private static final int MAX_STEPS = 50_000_000;
    /** Group syntax, whose characters do not stand for themselves. */
    private static final Pattern GROUP_SYNTAX = Pattern.compile("\\(\\?(<[=!]|<\\w+>|[\\w-]*:|>)");
    /** An ending that fits any number or boolean alike. */
    private static final Pattern ANY_VALUE = Pattern.compile("(\\\\?: ?)?(\\.[*+]|\\(\\.[*+]\\))?$");
    private static final Pattern REACHES_VALUE = Pattern.compile(": |:\\\\s|:[(\\[.]|\\$|\\\\[zZs]| ");
    private static final Pattern WILDCARD_THEN_MORE = Pattern.compile("(\\.|\\\\[WD]|\\[\\^.*\\])[*+?{)]*[^*+?)]");

    private final Pattern whole;
    private final Pattern inner;
    /** Whether every match begins in the domain. */
    private final boolean namesDomain;
    /** Whether a number's digits can decide if it matches. */
    final boolean looksAtValue;
    /** Whether a text can: a wildcard may reach past the name, as in "State.*RUNNING". */
    final boolean looksAtText;

    /** A match has taken too many steps. */
    static final class TooSlow extends RuntimeException {
        private static final long serialVersionUID = 1;
    }

    private static final class Limited implements CharSequence {
        private final String text;
        private int steps;

        Limited(String text) {
            this.text = text;
        }

        @Override
        public char charAt(int index) {
            if (++steps > MAX_STEPS) {
                throw new TooSlow();
            }
            return text.charAt(index);
        }

        @Override
        public int length() {
            return text.length();
        }

        @Override
        public CharSequence subSequence(int start, int end) {
            return text.substring(start, end);
        }

        @Override
        public String toString() {
            return text;
        }
    }

    RulePattern(String source) {
        whole = Pattern.compile("^.*(?:" + source + ").*$");
        inner = Pattern.compile("(?:" + source + ")");
        String plain = GROUP_SYNTAX.matcher(source).replaceAll("(");
        boolean hasBranches = hasBranches(plain);
        namesDomain = !hasBranches && plain.matches("[^<>]+<[^>].*");
        String afterBean = ANY_VALUE.matcher(plain.substring(plain.lastIndexOf('>') + 1)).replaceFirst("");
        looksAtValue = hasBranches || (!plain.contains(">") && !afterBean.isEmpty()) || REACHES_VALUE.matcher(afterBean).find();
        looksAtText = looksAtValue || WILDCARD_THEN_MORE.matcher(afterBean).find();
    }

    /** The group is a digit, or a name in braces. */
    boolean hasGroup(String group) {
        return group.startsWith("{")
                ? inner.pattern().contains("(?<" + group.substring(1, group.length() - 1) + ">")
                : Integer.parseInt(group) <= whole.matcher("").groupCount();
    }

    /** Null unless it matches. */
    Matcher match(String text) {
        Matcher matcher = whole.matcher(new Limited(text));
        return matcher.matches() ? matcher : null;
    }

    /** False only if it matches no text that begins with `start`, which must reach past the domain. */
    boolean couldMatchAfter(String start) {
        if (!namesDomain) {
            return true;
        }
        Matcher matcher = inner.matcher(new Limited(start)).useTransparentBounds(true).useAnchoringBounds(false);
        for (int from = 0; from <= start.indexOf('<'); from++) {
            if (matcher.region(from, start.length()).lookingAt() || matcher.hitEnd()) {
                return true;
            }
        }
        return false;
    }

    /** Whether there is a "|" outside all groups, or one whose branches have parts of the bean's text in them. */
    private static boolean hasBranches(String plain) {
        String bare = plain.replaceAll("\\\\.|\\[[^\\]]*\\]", "x");
        for (String simpler = ""; !simpler.equals(bare); ) {
            simpler = bare;
            bare = bare.replaceAll("\\([^()<>]*\\)", "x");
        }
        return bare.contains("|");
    }
}
