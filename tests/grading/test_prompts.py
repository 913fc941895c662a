"""`--ignore-prompts`, and the hint that suggests it."""

import pytest

from bubblet.grading import grade
from bubblet.grading.prompts import prompt_pattern
from tests.grading.samples import DOUBLE


@pytest.mark.parametrize(
    ("source", "output", "bare"),
    [
        ('n = int(input("Number 1 of 2 "))', "Number 1 of 2 4\n", "4\n"),
        ("x = input(f'Value {i + 1}: ')", "Value 1: Value 12: 7\n", "7\n"),
        ('x = input("Value " + str(i) + ": ")', "Value 1: Value 12: 7\n", "7\n"),
        ('print("Enter a number")\nn = int(input())', "Enter a number\n4\n", "4\n"),
        ('printf("n? "); fflush(stdout);\n int n;\n scanf("%d", &n);', "n? 4", "4"),
        ('printf("Number %d: ", i);\n if (scanf("%d", &n) != 1) return 1;', "Number 3: 4", "4"),
        ('std::cout << "Item " << i << ": ";\n std::cin >> n;', "Item 1: 4", "4"),
        ('cout << "Enter n" << endl;\n cin >> n;', "Enter n\n4", "4"),
        ('System.out.print("Größe: ");\n int n = in.nextInt();', "Größe: 4", "4"),
        ('Console.WriteLine("Your age?");\n var n = int.Parse(Console.ReadLine());', "Your age?\n4", "4"),
        ('rl.question("> ", answer => {})', "> 4", "4"),
        ('n = input("Number: ")\nprint("Result:", n)', "Number: Result: 4\n", "Result: 4\n"),
    ],
)
def test_a_prompt_is_what_is_printed_before_a_read(source, output, bare):
    assert prompt_pattern([source.encode()]).sub(b"", output.encode()).decode() == bare


@pytest.mark.parametrize(
    "source",
    [
        'print("YES")\nn = input()',
        'print("Sum: ", n)',
        'input("1")',
        'input(f"{n}")',
        "print('x' * 9) " * 20_000,
    ],
    ids=range(5),
)
def test_nothing_else_is_a_prompt(source):
    assert prompt_pattern([source.encode()]) is None


def test_the_flag_forgives_prompts_and_nothing_else(tree, runner):
    programs = {
        "class/a.py": 'print(2 * int(input("Number: ")))',
        "class/b.py": "def ask(text): return int(input(text))\nprint(2 * ask('Your number '))",
        "class/c.py": 'print(3 * int(input("Number: ")))',
        "class/d.py": 'print("Twice that:", 2 * int(input("Number: ")))',
        "class/e.py": "print(2 * int(input('Number: '))",
    }
    folder = tree(DOUBLE | programs)

    strict = grade(folder / "double", folder / "class", runner=runner).programs
    lenient = grade(folder / "double", folder / "class", runner=runner, ignore_prompts=True).programs

    assert [(result.passed, "--ignore-prompts" in result.detail) for result in strict] == [
        *[(0, True)] * 2,
        *[(0, False)] * 3,
    ]
    assert [result.verdict for result in lenient] == [
        *["accepted"] * 2,
        *["wrong_answer"] * 2,
        "compile_error",
    ]
