import java.util.*;
import java.util.function.*;
import org.junit.platform.engine.*;
import org.junit.platform.engine.discovery.DiscoverySelectors;
import org.junit.platform.engine.support.descriptor.*;
import org.junit.platform.launcher.*;
import org.junit.platform.launcher.core.*;

/** Runs the wanted tests on the JUnit Platform, and tells Examine what is planned, starts, fails and ends. */
public class JUnit5Driver implements BiConsumer<Map<Class<?>, Set<String>>, Consumer<Object[]>> {
    public void accept(Map<Class<?>, Set<String>> wanted, Consumer<Object[]> events) {
        Set<String> names = new HashSet<>();
        LauncherDiscoveryRequestBuilder request = LauncherDiscoveryRequestBuilder.request();
        wanted.forEach((type, own) -> {
            names.addAll(own);
            request.selectors(DiscoverySelectors.selectClass(type));
        });
        PostDiscoveryFilter filter = test -> FilterResult.includedIf(names.contains(name(test.getSource())));
        LauncherFactory.create().execute(request.filters(filter).build(), new TestExecutionListener() {
            // What a method makes as it runs, such as one test for each parameter, counts as that method.
            final Map<String, String> owners = new HashMap<>();
            final Set<String> methods = new HashSet<>();

            public void testPlanExecutionStarted(TestPlan plan) {
                for (TestIdentifier root : plan.getRoots())
                    for (TestIdentifier test : plan.getDescendants(root)) {
                        String name = name(test.getSource());
                        owners.put(test.getUniqueId(), name);
                        if (names.contains(name) && methods.add(test.getUniqueId())) events.accept(new Object[] {"plans", name});
                    }
            }

            public void dynamicTestRegistered(TestIdentifier test) {
                owners.put(test.getUniqueId(), owners.get(test.getParentId().orElseThrow()));
            }

            public void executionStarted(TestIdentifier test) {
                if (methods.contains(test.getUniqueId())) events.accept(new Object[] {"starts", owners.get(test.getUniqueId())});
            }

            public void executionFinished(TestIdentifier test, TestExecutionResult result) {
                String name = owners.getOrDefault(test.getUniqueId(), "");
                if (result.getStatus() != TestExecutionResult.Status.SUCCESSFUL)
                    events.accept(new Object[] {"fails", name, result.getThrowable().orElse(new Error("the test was aborted"))});
                if (methods.contains(test.getUniqueId())) events.accept(new Object[] {"ends", name});
            }
        });
    }

    private static String name(Optional<TestSource> found) {
        TestSource source = found.orElse(null);
        if (source instanceof MethodSource) return ((MethodSource) source).getClassName() + "::" + ((MethodSource) source).getMethodName();
        return source instanceof ClassSource ? ((ClassSource) source).getClassName() : "";
    }
}
