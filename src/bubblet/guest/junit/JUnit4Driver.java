import java.util.*;
import java.util.function.*;
import org.junit.runner.*;
import org.junit.runner.manipulation.Filter;
import org.junit.runner.notification.*;

/** Runs the wanted tests with JUnit 4, and tells Examine what is planned, starts, fails and ends. */
public class JUnit4Driver implements BiConsumer<Map<Class<?>, Set<String>>, Consumer<Object[]>> {
    public void accept(Map<Class<?>, Set<String>> wanted, Consumer<Object[]> events) {
        JUnitCore core = new JUnitCore();
        core.addListener(new RunListener() {
            public void testStarted(Description test) {
                events.accept(new Object[] {"starts", name(test)});
            }

            public void testFailure(Failure failure) {
                events.accept(new Object[] {"fails", name(failure.getDescription()), failure.getException()});
            }

            public void testAssumptionFailure(Failure failure) {
                testFailure(failure);
            }

            public void testFinished(Description test) {
                events.accept(new Object[] {"ends", name(test)});
            }
        });
        wanted.forEach((type, names) -> {
            Runner runner = Request.aClass(type).filterWith(new Filter() {
                public boolean shouldRun(Description test) {
                    return names.contains(name(test)) || test.getChildren().stream().anyMatch(this::shouldRun);
                }

                public String describe() {
                    return "the wanted tests";
                }
            }).getRunner();
            plan(runner.getDescription(), names, events);
            core.run(runner);
        });
    }

    private static void plan(Description test, Set<String> names, Consumer<Object[]> events) {
        if (test.isTest() && names.contains(name(test))) events.accept(new Object[] {"plans", name(test)});
        test.getChildren().forEach(child -> plan(child, names, events));
    }

    private static String name(Description test) {
        String method = test.getMethodName();
        return test.getClassName() + (method == null ? "" : "::" + method.replaceFirst("(?s)\\[.*", ""));
    }
}
