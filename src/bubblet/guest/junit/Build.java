import com.sun.source.tree.*;
import com.sun.source.util.JavacTask;
import com.sun.source.util.TreeScanner;
import java.io.*;
import java.nio.charset.StandardCharsets;
import java.nio.file.*;
import java.util.*;
import java.util.stream.*;
import java.util.zip.*;
import javax.lang.model.element.Modifier;
import javax.tools.*;

/**
 * Lists a teacher's JUnit tests, or compiles them with a student's sources. No submitted code runs here.
 * It reads the folders teacher, student, drivers and lib, and prints a zip file.
 */
public class Build {
    static final Set<String> TEST_MARKS =
        Set.of("Test", "ParameterizedTest", "RepeatedTest", "TestFactory", "TestTemplate", "Theory");
    static final Set<String> SKIP_MARKS = Set.of("Disabled", "Ignore");
    static final int MOST_ROUNDS = 6;

    static final JavaCompiler JAVAC = ToolProvider.getSystemJavaCompiler();
    static final StandardJavaFileManager FILES = JAVAC.getStandardFileManager(null, Locale.ROOT, StandardCharsets.UTF_8);
    static final Map<String, byte[]> RESULT = new TreeMap<>();
    static final Set<String> LIBRARY_CLASSES = new HashSet<>();
    static String libraries;

    /** A source file, as far as parsing it tells. */
    static class Unit {
        Path path;
        String pkg;
        Map<String, ClassTree> types = new LinkedHashMap<>();
        Set<String> imports = new HashSet<>();
        Set<String> words = new HashSet<>();  // each name that it uses, and each NAME.MEMBER

        String qualified(String name) {
            return pkg.isEmpty() ? name : pkg + "." + name;
        }

        boolean usesJUnit() {
            return words.contains("org.junit") || words.contains("junit.framework");
        }

        String shown() {
            return path.subpath(1, path.getNameCount()).toString();
        }
    }

    public static void main(String[] words) throws Exception {
        List<Path> jars = find("lib", ".jar");
        libraries = jars.stream().map(Path::toString).collect(Collectors.joining(":"));
        for (Path jar : jars)
            try (ZipFile zip = new ZipFile(jar.toFile())) {
                zip.stream().forEach(e -> LIBRARY_CLASSES.add(e.getName().replace(".class", "").replace('/', '.')));
            }
        Files.createDirectories(Path.of("classes"));
        if (words[0].equals("list")) list();
        else build();
        for (Path file : find("classes", ".class")) RESULT.put(file.toString(), Files.readAllBytes(file));
        try (ZipOutputStream zip = new ZipOutputStream(new BufferedOutputStream(System.out))) {
            for (Map.Entry<String, byte[]> entry : RESULT.entrySet()) {
                zip.putNextEntry(new ZipEntry(entry.getKey()));
                zip.write(entry.getValue());
            }
        }
    }

    static void list() throws IOException {
        DiagnosticCollector<JavaFileObject> said = new DiagnosticCollector<>();
        List<Unit> teacher = parse("teacher", said);
        Map<String, ClassTree> known = new HashMap<>();
        teacher.forEach(unit -> known.putAll(unit.types));
        for (Unit unit : teacher)
            if (unit.usesJUnit()) unit.types.forEach((name, type) -> listClass(unit, unit.qualified(name), type, known));
        say("errors", errors(said));
        say("errors", errors(compile(find("drivers", ".java"), libraries)));
        say("version", "" + Runtime.version().feature());
    }

    static void listClass(Unit unit, String name, ClassTree type, Map<String, ClassTree> known) {
        if (marked(type.getModifiers(), SKIP_MARKS)) return;
        Set<String> methods = new LinkedHashSet<>(), overridden = new HashSet<>();
        Set<ClassTree> line = new LinkedHashSet<>();
        boolean oldStyle = false;
        for (Deque<ClassTree> todo = new ArrayDeque<>(List.of(type)); !todo.isEmpty(); ) {
            ClassTree next = todo.pop();
            if (!line.add(next)) continue;
            List<Tree> above = new ArrayList<>(next.getImplementsClause());
            if (next.getExtendsClause() != null) above.add(next.getExtendsClause());
            for (Tree each : above) {
                oldStyle |= simple(each).equals("TestCase");
                if (known.containsKey(simple(each))) todo.add(known.get(simple(each)));
            }
        }
        for (ClassTree each : line)
            for (Tree member : each.getMembers()) {
                if (member instanceof ClassTree && each == type)
                    listClass(unit, name + "$" + ((ClassTree) member).getSimpleName(), (ClassTree) member, known);
                if (!(member instanceof MethodTree)) continue;
                MethodTree method = (MethodTree) member;
                String own = method.getName().toString();
                boolean byName = oldStyle && own.startsWith("test") && method.getParameters().isEmpty();
                if (marked(method.getModifiers(), SKIP_MARKS)) overridden.add(own);
                else if ((byName || marked(method.getModifiers(), TEST_MARKS)) && !overridden.contains(own)) methods.add(own);
            }
        if (type.getKind() == Tree.Kind.CLASS && !type.getModifiers().getFlags().contains(Modifier.ABSTRACT))
            for (String method : methods) say("tests", name + "::" + method + "\t" + unit.shown() + "\n");
    }

    static void build() throws IOException {
        List<Unit> teacher = parse("teacher", new DiagnosticCollector<>()), sources = new ArrayList<>();
        for (Unit unit : parse("student", new DiagnosticCollector<>())) {
            String reason = objection(unit, teacher);
            if (reason == null) sources.add(unit);
            else if (!reason.isEmpty()) say("notes", unit.shown() + " was left out: " + reason + "\n");
        }
        // The student's code is compiled without the tests and JUnit, so it can name neither.
        teacher.stream().filter(unit -> !unit.usesJUnit()).forEach(sources::add);
        compileWhatCan(sources, "classes", "errors", "");
        List<Unit> tests = teacher.stream().filter(Unit::usesJUnit).collect(Collectors.toList());
        compileWhatCan(tests, libraries + ":classes", null, "failed/");
        for (Unit unit : teacher) unit.types.keySet().forEach(name -> say("trusted", unit.qualified(name) + "\n"));
    }

    /** Leaves out the files that have errors and tries again, so that one bad file costs only what needs it. */
    static void compileWhatCan(List<Unit> units, String classPath, String log, String prefix) throws IOException {
        List<Unit> left = new ArrayList<>(units);
        for (int round = 0; !left.isEmpty(); round++) {
            DiagnosticCollector<JavaFileObject> said = compile(left.stream().map(u -> u.path).collect(Collectors.toList()), classPath);
            if (errors(said).isEmpty()) return;
            if (log != null && round == 0) say(log, errors(said));
            List<Unit> bad = left.stream().filter(u -> !errorsIn(said, u.path).isEmpty()).collect(Collectors.toList());
            for (Unit unit : bad.isEmpty() || round == MOST_ROUNDS ? List.copyOf(left) : bad) {
                if (log == null) say(prefix + unit.shown(), errorsIn(said, unit.path));
                left.remove(unit);
            }
        }
    }

    /** Why a student's file may not take part: null if it may, and empty if that is not worth telling. */
    static String objection(Unit unit, List<Unit> teacher) {
        for (String name : unit.types.keySet())
            for (Unit own : teacher)
                if (own.pkg.equals(unit.pkg) && own.types.containsKey(name)) return "the teacher's " + name + " is used";
        if (unit.usesJUnit() || unit.path.toString().endsWith("-info.java")) return "";
        String prefix = unit.pkg + ".";
        if (prefix.startsWith("java.") || (!unit.pkg.isEmpty() && LIBRARY_CLASSES.stream().anyMatch(c -> c.startsWith(prefix) && c.indexOf('.', prefix.length()) < 0 && c.length() > prefix.length())))
            return "its package belongs to a library";
        for (String name : unit.types.keySet()) {
            if (name.contains("$") || Set.of("java", "javax", "org", "junit").contains(name)) return "a class cannot be named " + name;
            for (Unit own : teacher)
                if (own.pkg.equals(unit.pkg) && hides(name, own, teacher))
                    return "its class " + name + " would replace the one that the tests mean";
        }
        return null;
    }

    /** Java prefers a class of the same package to one of java.lang, or to one imported with a star. */
    static boolean hides(String name, Unit own, List<Unit> teacher) {
        if (!own.words.contains(name) || own.imports.stream().anyMatch(each -> each.endsWith("." + name))) return false;
        for (String each : Stream.concat(Stream.of("java.lang.*"), own.imports.stream()).collect(Collectors.toList())) {
            if (!each.endsWith(".*")) continue;
            String full = each.substring(0, each.length() - 1) + name;
            if (LIBRARY_CLASSES.contains(full)) return true;
            Class<?> standard;
            try {
                standard = Class.forName(full, false, ClassLoader.getPlatformClassLoader());
            } catch (ClassNotFoundException | LinkageError absent) {
                continue;
            }
            // An assignment may ask for a LinkedList, or for a Character in a game.
            if (teacher.stream().flatMap(u -> u.types.keySet().stream()).anyMatch(t -> t.matches("Test" + name + "|" + name + "Tests?"))) continue;
            if (!full.startsWith("java.lang.") || standard == Object.class) return true;
            if (Stream.of(Throwable.class, Number.class, CharSequence.class).anyMatch(c -> c.isAssignableFrom(standard))) return true;
            if (Stream.concat(Arrays.stream(standard.getMethods()), Arrays.stream(standard.getFields()))
                    .anyMatch(member -> own.words.contains(name + "." + member.getName()))) return true;
        }
        return false;
    }

    static List<Unit> parse(String folder, DiagnosticCollector<JavaFileObject> said) throws IOException {
        List<Unit> units = new ArrayList<>();
        List<Path> paths = find(folder, ".java");
        if (paths.isEmpty()) return units;
        JavacTask task = (JavacTask) JAVAC.getTask(null, FILES, said, List.of("-proc:none"), null, sources(paths));
        for (CompilationUnitTree tree : task.parse()) {
            Unit unit = new Unit();
            unit.path = Path.of(tree.getSourceFile().getName());
            unit.pkg = Objects.toString(tree.getPackageName(), "");
            tree.getImports().forEach(each -> unit.imports.add(each.getQualifiedIdentifier().toString()));
            for (Tree type : tree.getTypeDecls())
                if (type instanceof ClassTree) unit.types.put(((ClassTree) type).getSimpleName().toString(), (ClassTree) type);
            new TreeScanner<Void, Void>() {
                public Void visitIdentifier(IdentifierTree node, Void none) {
                    unit.words.add(node.toString());
                    return null;
                }

                public Void visitMemberSelect(MemberSelectTree node, Void none) {
                    if (node.getExpression() instanceof IdentifierTree) unit.words.add(node.toString());
                    return super.visitMemberSelect(node, none);
                }
            }.scan(tree, null);
            units.add(unit);
        }
        return units;
    }

    static DiagnosticCollector<JavaFileObject> compile(List<Path> paths, String classPath) {
        DiagnosticCollector<JavaFileObject> said = new DiagnosticCollector<>();
        List<String> options = List.of("-proc:none", "-nowarn", "-implicit:none", "-Xmaxerrs", "1000", "-d", "classes", "-cp", classPath);
        JAVAC.getTask(null, FILES, said, options, null, sources(paths)).call();
        return said;
    }

    static Iterable<? extends JavaFileObject> sources(List<Path> paths) {
        return FILES.getJavaFileObjectsFromFiles(paths.stream().map(Path::toFile).collect(Collectors.toList()));
    }

    static String errors(DiagnosticCollector<JavaFileObject> said) {
        return errorsIn(said, null);
    }

    static String errorsIn(DiagnosticCollector<JavaFileObject> said, Path path) {
        return said.getDiagnostics().stream()
            .filter(each -> each.getKind() == Diagnostic.Kind.ERROR)
            .filter(each -> path == null || (each.getSource() != null && each.getSource().getName().equals(path.toString())))
            .map(each -> (each.getSource() == null ? "" : each.getSource().getName().replaceFirst("^[^/]*/", "") + ":" + each.getLineNumber() + ": ")
                + "error: " + each.getMessage(Locale.ROOT) + "\n")
            .limit(50).collect(Collectors.joining());
    }

    static boolean marked(ModifiersTree modifiers, Set<String> marks) {
        return modifiers.getAnnotations().stream().anyMatch(each -> marks.contains(simple(each.getAnnotationType())));
    }

    static String simple(Tree type) {
        return type.toString().replaceFirst("(?s)<.*", "").replaceFirst(".*\\.", "");
    }

    static List<Path> find(String folder, String ending) throws IOException {
        if (!Files.isDirectory(Path.of(folder))) return List.of();
        try (Stream<Path> all = Files.walk(Path.of(folder))) {
            return all.filter(p -> Files.isRegularFile(p) && p.toString().endsWith(ending)).sorted().collect(Collectors.toList());
        }
    }

    static void say(String name, String text) {
        String before = new String(RESULT.getOrDefault(name, new byte[0]), StandardCharsets.UTF_8);
        RESULT.put(name, (before + text).getBytes(StandardCharsets.UTF_8));
    }
}
