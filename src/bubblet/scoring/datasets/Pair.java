package org.javatuples;

import java.util.Objects;

/** The one class of the javatuples library that MultiPL-E's Java tasks use. Every prompt imports its package. */
public final class Pair<A, B> implements Comparable<Pair<A, B>> {
    private final A first;
    private final B second;

    public Pair(A first, B second) {
        this.first = first;
        this.second = second;
    }

    public static <A, B> Pair<A, B> with(A first, B second) { return new Pair<>(first, second); }

    public A getValue0() { return first; }

    public B getValue1() { return second; }

    public Object getValue(int index) { return index == 0 ? first : second; }

    public int getSize() { return 2; }

    public <X> Pair<X, B> setAt0(X value) { return new Pair<>(value, second); }

    public <X> Pair<A, X> setAt1(X value) { return new Pair<>(first, value); }

    @Override
    @SuppressWarnings("unchecked")
    public int compareTo(Pair<A, B> other) {
        int order = ((Comparable<A>) first).compareTo(other.first);
        return order != 0 ? order : ((Comparable<B>) second).compareTo(other.second);
    }

    @Override
    public boolean equals(Object other) {
        return other instanceof Pair
            && Objects.equals(first, ((Pair<?, ?>) other).first)
            && Objects.equals(second, ((Pair<?, ?>) other).second);
    }

    @Override
    public int hashCode() { return Objects.hash(first, second); }

    @Override
    public String toString() { return "[" + first + ", " + second + "]"; }
}
