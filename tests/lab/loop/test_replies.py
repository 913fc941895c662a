"""What of a reply is run, and how it is remembered."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bubblet.lab.loop.prompt import build_prompt
from bubblet.lab.models.base import ContextOverflowError
from bubblet.lab.observer.actions import Observer
from bubblet.lab.record.memory import Memory
from bubblet.lab.reply import Reply, split_reasoning
from bubblet.lab.scenario import Scenario
from tests.lab.scripted import events, fenced, play, prompt

DRAFT, FINAL = fenced("print('draft')"), fenced("print('final')")
CHAT = {"memory.format": "chat", "memory.thoughts": 2, "probes": False, "example": "", "task": "Go."}


@pytest.mark.parametrize(
    "reply",
    [
        f"<think>\n{DRAFT}\n</think>\n{FINAL}",
        f"<think>{DRAFT}</think>{FINAL}",
        f"<THINKING>\r\n{DRAFT}\r\n</THINKING>\r\n{FINAL}",
        f"[THINK]{DRAFT}[/THINK]{FINAL}",
        f"<|channel|>analysis<|message|>\n{DRAFT}<|end|><|start|>assistant<|channel|>final<|message|>{FINAL}",
        f"The template opened it.\n{DRAFT}\n</think>\n{FINAL}",
        f"The template opened it.\n{DRAFT[:-3]}no, wait.</think>\n{FINAL}",
        f"<think>\n{DRAFT[:-3]}</think>\n{FINAL}",
        f"{FINAL}\n<think>Cut short:\n{DRAFT}",
        f"<think>One.</think>\n{FINAL}\n<think>\n{DRAFT}\n</think>",
        f"<think>It ends at `</think>`.\n{DRAFT}\n</think>\n{FINAL}",
        "<think>\n" + fenced("print('</think>')") + f"\n{DRAFT}\n</think>\n{FINAL}",
    ],
)
def test_a_draft_in_reasoning_is_kept_and_is_no_script(reply):
    apart = Reply(reply).with_reasoning_apart()
    assert apart.scripts == ["print('final')\n"] and "draft" in apart.reasoning and "draft" not in apart.text


@pytest.mark.parametrize("reply", [fenced("print('<think>', '</think>')"), f"No `<think>` here.\n{FINAL}\n"])
def test_a_marker_that_is_only_quoted_is_text(reply):
    assert split_reasoning(reply) == ("", reply)


@given(st.lists(st.sampled_from(["<think>", "</think>", "```python\n", "```\n", "\n", "x"])).map("".join))
def test_splitting_loses_no_words_and_runs_nothing_from_before_the_last_closing_line(reply):
    assert "".join(split_reasoning(reply)).count("x") == reply.count("x")
    assert "x" not in split_reasoning(f"<think>{reply.replace('</think>', '')}\n</think>\nend")[1]


@pytest.mark.needs("namespaces")
def test_reasoning_is_recorded_and_is_neither_run_nor_remembered(folder):
    play(folder, [f"<think>\n{DRAFT}\n</think>\n{FINAL}", "Hm."])

    assert events(folder, "thought", iteration=1, text=FINAL, reasoning=DRAFT)
    assert [script["stdout"] for script in events(folder, "script")] == ["final\n"]
    assert "draft" not in prompt(folder, 2)


@pytest.mark.needs("namespaces")
def test_a_chat_history_holds_the_last_turns_whole_and_outlasts_a_restart_and_an_overflow(folder):
    long = "word " * 200 + "\n" + fenced("print(6 * 7)")
    play(folder, ["First."], settings=CHAT, iterations=1)
    Observer(folder).send("Hello.")
    play(folder, [long, "Third.", ContextOverflowError("too long"), "Fourth."], settings=CHAT)

    whole, halved = (event["messages"][1:] for event in events(folder, "prompt", iteration=4))
    assert [(message["role"], message["content"]) for message in whole] == [
        ("user", "The observer says: Hello.\n\nGo."),
        ("assistant", long),
        ("user", "Your script 1 ran:\n> 42\n\nGo."),
        ("assistant", "Third."),
        ("user", "Go."),
    ]
    assert [message["content"] for message in halved] == ["Go.", "Third.", "Go."]
    assert not events(folder, "probe")


def test_a_fork_into_a_chat_keeps_its_parents_thoughts():
    scenario = Scenario.load().changed(CHAT)
    messages = build_prompt(scenario, Memory(("a", "b", "c")).learn(scenario.memory), [])
    assert [message["content"] for message in messages if message["role"] == "assistant"] == ["b", "c"]
