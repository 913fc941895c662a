import java.io.*;
import java.lang.reflect.InvocationTargetException;
import java.net.*;
import java.nio.charset.StandardCharsets;
import java.nio.file.*;
import java.security.*;
import java.util.*;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import java.util.zip.*;

/**
 * Runs compiled JUnit tests beside a student's classes, and prints a line for each test.
 *
 * The two share one JVM. So the job is read and deleted before any of it runs, each line starts with a token
 * that only the job held, and the student's classes get no permission to reflect, load code, start a process,
 * exit, or reach a descriptor. Java 24 removed permissions, which leaves only the token there.
 */
@SuppressWarnings("removal")
public class Examine {
    static final Path JOB = Path.of(".bubblet"), HERE = Path.of("").toAbsolutePath();
    static final int KEPT_BYTES = 4096;

    public static void main(String[] words) throws Exception {
        int version = Runtime.version().feature();
        if (version >= 18 && version < 24 && System.getProperty("java.security.manager") == null) startAgain();
        List<ZipFile> archives = new ArrayList<>();
        for (File file : JOB.toFile().listFiles()) {
            archives.add(file.getName().equals("job.zip") ? 0 : archives.size(), new ZipFile(file));
            Files.delete(file.toPath());
        }
        ZipFile job = archives.remove(0);
        Loader loader = new Loader(job, archives);
        Results results = new Results(lines(job, "token").get(0));
        System.setIn(new ByteArrayInputStream(new byte[0]));
        Thread.currentThread().setContextClassLoader(loader);
        if (version < 24) restrict(lines(job, "fixed"));
        // Defined now, so that no other class can take one of their names first.
        for (ZipEntry entry : Collections.list(job.entries()))
            if (entry.getName().startsWith("trusted/")) loader.tryLoading(entry.getName());

        Map<Class<?>, Set<String>> wanted = new LinkedHashMap<>();
        for (String name : lines(job, "tests")) {
            String[] parts = name.split("::");
            wanted.computeIfAbsent(loader.loadClass(parts[0]), type -> new HashSet<>()).add(name);
        }
        @SuppressWarnings("unchecked")
        BiConsumer<Map<Class<?>, Set<String>>, Consumer<Object[]>> driver =
            (BiConsumer<Map<Class<?>, Set<String>>, Consumer<Object[]>>)
                loader.loadClass(lines(job, "driver").get(0)).getConstructor().newInstance();
        try {
            driver.accept(wanted, results);
            results.print("finished");
        } catch (Throwable escaped) {
            results.print("escaped", "", describe(escaped));
        }
        Runtime.getRuntime().halt(0);  // whatever threads the student's code left running
    }

    /** From Java 18, permissions must be allowed on the command line. From 24, that very option is an error. */
    static void startAgain() throws Exception {
        List<String> command = new ArrayList<>(List.of(System.getProperty("java.home") + "/bin/java", "-Djava.security.manager=allow"));
        command.addAll(java.lang.management.ManagementFactory.getRuntimeMXBean().getInputArguments());
        command.addAll(List.of("-cp", System.getProperty("java.class.path"), "Examine"));
        System.exit(new ProcessBuilder(command).inheritIO().start().waitFor());
    }

    /** Gives everything all permissions, apart from the student's classes, whose own are fixed by the loader. */
    static void restrict(List<String> fixed) {
        Set<Path> guarded = new HashSet<>(List.of(HERE.resolve("out")));
        fixed.forEach(path -> guarded.add(HERE.resolve(path)));
        Policy.setPolicy(new Policy() {
            public boolean implies(ProtectionDomain domain, Permission permission) {
                return true;
            }
        });
        System.setSecurityManager(new SecurityManager() {
            public void checkWrite(String file) {
                Path path = HERE.resolve(file).normalize();
                for (Path each : guarded)
                    if (path.startsWith(each) || (each.startsWith(path) && !path.equals(HERE)))
                        throw new SecurityException(file + " is the teacher's, and cannot be changed");
                super.checkWrite(file);
            }

            public void checkDelete(String file) {
                checkWrite(file);
                super.checkDelete(file);
            }

            public void checkExit(int status) {
                try {
                    super.checkExit(status);
                } catch (SecurityException refused) {
                    throw new SecurityException("the program called System.exit(" + status + ")");
                }
            }
        });
    }

    static ProtectionDomain studentDomain() {
        Permissions allowed = new Permissions();
        for (String folder : List.of("", HERE + "/", System.getProperty("java.io.tmpdir") + "/"))
            allowed.add(new FilePermission(folder + "-", "read,write,delete"));
        for (String folder : List.of(".", HERE.toString())) allowed.add(new FilePermission(folder, "read"));
        allowed.add(new PropertyPermission("*", "read"));
        allowed.add(new PropertyPermission("user.language", "write"));  // Locale.setDefault
        for (String name : List.of("getenv.*", "setIO", "modifyThread", "getStackTrace")) allowed.add(new RuntimePermission(name));
        return new ProtectionDomain(null, allowed);
    }

    /** Loads from archives that no longer have a name. Libraries come first, then the teacher, then the student. */
    static class Loader extends ClassLoader {
        final ZipFile job;
        final List<ZipFile> libraries;
        final ProtectionDomain student = studentDomain();

        Loader(ZipFile job, List<ZipFile> libraries) {
            super(ClassLoader.getPlatformClassLoader());
            this.job = job;
            this.libraries = libraries;
            setDefaultAssertionStatus(true);
        }

        void tryLoading(String entry) {
            try {
                loadClass(entry.substring("trusted/".length(), entry.length() - ".class".length()).replace('/', '.'));
            } catch (ClassNotFoundException | LinkageError needsWhatIsMissing) {
                // The test that uses it will fail, and say so.
            }
        }

        protected Class<?> findClass(String name) throws ClassNotFoundException {
            String path = name.replace('.', '/') + ".class";
            byte[] code = null;
            for (ZipFile library : libraries) if (code == null) code = read(library, path);
            if (code == null) code = read(job, "trusted/" + path);
            if (code != null) return defineClass(name, code, 0, code.length);
            if ((code = read(job, "student/" + path)) == null) throw new ClassNotFoundException(name);
            return defineClass(name, code, 0, code.length, student);
        }

        protected URL findResource(String name) {
            Enumeration<URL> found = findResources(name);
            return found.hasMoreElements() ? found.nextElement() : null;
        }

        protected Enumeration<URL> findResources(String name) {
            List<URL> found = new ArrayList<>();
            for (ZipFile library : libraries) if (library.getEntry(name) != null) found.add(address(name, read(library, name)));
            // JUnit takes its settings and plug-ins from resources, and the working folder is the student's.
            if (found.isEmpty() && !name.startsWith("META-INF/") && !name.startsWith("junit-platform"))
                for (String folder : List.of("src/test/resources", "src/main/resources", "src", "test", "."))
                    try {
                        if (new File(folder, name).isFile()) found.add(new File(folder, name).toURI().toURL());
                    } catch (MalformedURLException impossible) {
                        throw new UncheckedIOException(impossible);
                    }
            return Collections.enumeration(found);
        }

        @SuppressWarnings("deprecation")
        static URL address(String name, byte[] content) {
            try {
                return new URL("library", "", -1, "/" + System.identityHashCode(content) + "/" + name, new URLStreamHandler() {
                    protected URLConnection openConnection(URL url) {
                        return new URLConnection(url) {
                            public void connect() {}

                            public InputStream getInputStream() {
                                return new ByteArrayInputStream(content);
                            }
                        };
                    }
                });
            } catch (MalformedURLException impossible) {
                throw new UncheckedIOException(impossible);
            }
        }
    }

    /** Takes a driver's events. One method may be run many times, and has passed only when all of those have. */
    static class Results implements Consumer<Object[]> {
        final String token;
        final OutputStream out = new FileOutputStream(FileDescriptor.out);
        final Map<String, Integer> unfinished = new HashMap<>();
        final Map<String, Throwable> failures = new HashMap<>();
        final ByteArrayOutputStream printed = new ByteArrayOutputStream() {
            public synchronized void write(int one) {
                if (count < KEPT_BYTES) super.write(one);
            }

            public synchronized void write(byte[] some, int start, int length) {
                super.write(some, start, Math.min(length, KEPT_BYTES - count));
            }
        };

        Results(String token) {
            this.token = token;
            System.setOut(new PrintStream(printed, true, StandardCharsets.UTF_8));
            System.setErr(System.out);
        }

        public synchronized void accept(Object[] event) {
            String kind = (String) event[0], name = (String) event[1];
            if (kind.equals("plans")) unfinished.merge(name, 1, Integer::sum);
            if (kind.equals("starts")) print("starts", name);
            if (kind.equals("fails")) failures.putIfAbsent(name, (Throwable) event[2]);
            if (kind.equals("fails") && !unfinished.containsKey(name)) print("fault", name, describe((Throwable) event[2]));
            if (!kind.equals("ends") || unfinished.merge(name, -1, Integer::sum) != 0) return;
            Throwable failure = failures.get(name);
            if (failure == null) print("accepted", name);
            else print(verdict(failure), name, describe(failure), printed.toString(StandardCharsets.UTF_8));
            printed.reset();
        }

        void print(String... fields) {
            StringJoiner line = new StringJoiner(" ", "\n" + token + " ", "\n");
            for (String field : fields) line.add(Base64.getEncoder().encodeToString(field.getBytes(StandardCharsets.UTF_8)));
            try {
                out.write(line.toString().getBytes(StandardCharsets.UTF_8));
            } catch (IOException closed) {
                throw new UncheckedIOException(closed);
            }
        }
    }

    static String verdict(Throwable failure) {
        String text = describe(failure);
        if (failure instanceof OutOfMemoryError) return "memory_limit";
        if (text.contains("timed out after") || text.contains("exceeded timeout of")) return "time_limit";
        return failure instanceof AssertionError ? "wrong_answer" : "runtime_error";
    }

    static String describe(Throwable failure) {
        if (failure instanceof InvocationTargetException || failure instanceof ExceptionInInitializerError)
            failure = Objects.requireNonNullElse(failure.getCause(), failure);
        try {
            String text = failure.toString();
            if (failure instanceof AssertionError) text = Objects.toString(failure.getMessage(), "an assertion failed");
            text = text.substring(0, Math.min(text.length(), 500));
            for (StackTraceElement frame : failure.getStackTrace())
                if (frame.getModuleName() == null && !frame.getClassName().matches("(org\\.)?(junit|hamcrest|opentest4j)\\..*|Examine.*"))
                    return text + " (" + frame.getFileName() + ":" + frame.getLineNumber() + ")";
            return text;
        } catch (RuntimeException | Error own) {  // the student's exception may override anything
            return failure.getClass().getName();
        }
    }

    static List<String> lines(ZipFile archive, String name) {
        return Arrays.asList(new String(read(archive, name), StandardCharsets.UTF_8).lines().toArray(String[]::new));
    }

    static byte[] read(ZipFile archive, String name) {
        ZipEntry entry = archive.getEntry(name);
        try (InputStream in = entry == null ? null : archive.getInputStream(entry)) {
            return in == null ? null : in.readAllBytes();
        } catch (IOException damaged) {
            throw new UncheckedIOException(damaged);
        }
    }
}
