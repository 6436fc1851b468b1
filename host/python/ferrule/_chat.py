"""`ferrule chat`: a conversation with a decoder. The tokenizer and the chat template are Hugging Face's."""

import argparse
import os
import sys
import time
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

from ._loading import load
from ._model import Model
from ._native import Error

BAD_INPUT = 1
INTERRUPTED = 130


def arguments_of(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="ferrule chat",
        description="Talk to a language model. In a conversation, /reset starts afresh and Ctrl-D leaves.",
        epilog="Example: ferrule chat smollm.frl --tokenizer HuggingFaceTB/SmolLM2-135M-Instruct",
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help="a .pt2 or .frl of Transformers' static-cache wrapper")
    add("--tokenizer", required=True, metavar="NAME_OR_FOLDER", help="on the Hugging Face hub, or on disk")
    add("--prompt", metavar="TEXT", help="answer this and leave")
    add("--system", metavar="TEXT", help="the system message (default: the chat template's)")
    add("--max-new-tokens", type=int, default=512, metavar="N", help="for each answer (default: 512)")
    add("--temperature", type=float, default=0.0, metavar="T", help="default: 0, the likeliest token each time")
    add("--top-k", type=int, metavar="K", help="draw among so many of the likeliest tokens")
    add("--top-p", type=float, metavar="P", help="draw among the likeliest tokens with this much probability")
    add("--seed", type=int, metavar="N", help="makes the draws repeat")
    add("--threads", type=int, default=0, metavar="N", help="default: one for each core")
    return parser.parse_args(words)


def load_tokenizer(name: str) -> tuple[Any, list[int]]:
    """Also returns the ids that end an answer."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")  # It would warn that PyTorch is missing.
    try:
        import transformers
    except ImportError:
        raise Error("chat needs Hugging Face's tokenizers: pip install 'ferrule[chat]'") from None
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise Error(f"cannot load the tokenizer {name}: {error}") from None
    try:
        ends = transformers.GenerationConfig.from_pretrained(name).eos_token_id
    except OSError:
        ends = None  # A tokenizer may come without its model's settings.
    listed = ends if isinstance(ends, list) else [ends]
    return tokenizer, [token for token in (tokenizer.eos_token_id, *listed) if token is not None]


def printable(text: str) -> str:
    """Keeps a model from sending commands to the terminal."""
    return "".join(
        letter if letter in "\n\t" or unicodedata.category(letter) != "Cc" else f"\\x{ord(letter):02x}"
        for letter in text
    )


class Chat:
    def __init__(self, model: Model, tokenizer: Any, stop_ids: list[int], options: argparse.Namespace) -> None:
        self._model, self._tokenizer, self._stop_ids, self._options = model, tokenizer, stop_ids, options
        self.reset()

    def reset(self) -> None:
        system = self._options.system
        self._messages = [{"role": "system", "content": system}] if system is not None else []
        self._forget_tokens()

    def _forget_tokens(self) -> None:
        self._model.reset()
        self._tokens: list[int] = []

    def _unread_ids(self, messages: list[dict[str, str]]) -> list[int]:
        """A model without a chat template simply goes on with the text."""
        if self._tokenizer.chat_template is None:
            ids = self._tokenizer.encode("".join(message["content"] for message in messages))
        else:
            import jinja2

            try:
                ids = self._tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
            except jinja2.TemplateError as error:
                raise Error(f"the chat template refuses the conversation: {error}") from None
        # A template may rewrite earlier turns, and an answer's text may split into other tokens than it came from.
        if ids[: len(self._tokens)] != self._tokens or len(ids) == len(self._tokens):
            self._forget_tokens()
        return list(ids[len(self._tokens) :])

    def _text_of(self, tokens: list[int]) -> str:
        words = [token for token in tokens if token not in self._stop_ids]
        return str(self._tokenizer.decode(words, skip_special_tokens=True, clean_up_tokenization_spaces=False))

    def answer(self, text: str) -> None:
        """Prints it as it comes, and then the speed."""
        question = {"role": "user", "content": text}
        prompt, options = self._unread_ids([*self._messages, question]), self._options
        times = [time.perf_counter()]
        stream = self._model.generate(
            prompt,
            options.max_new_tokens,
            options.temperature,
            options.top_k,
            options.top_p,
            options.seed,
            self._stop_ids,
        )
        tokens: list[int] = []
        shown = 0
        try:
            for token in stream:
                times.append(time.perf_counter())
                tokens.append(token)
                whole = self._text_of(tokens).rstrip("\N{REPLACEMENT CHARACTER}")  # A letter may span tokens.
                print(printable(whole[shown:]), end="", flush=True)
                shown = max(shown, len(whole))
        except BaseException:
            self._forget_tokens()  # The model may have a token that did not arrive here.
            raise
        else:
            self._tokens += prompt + tokens
        finally:
            self._messages += [question, {"role": "assistant", "content": self._text_of(tokens)}]
            print(printable(self._text_of(tokens)[shown:]), flush=True)
        report_speed(len(prompt), times)


def report_speed(prompt_length: int, times: list[float]) -> None:
    """`times` has the start, and then each token's."""
    parts = []
    if len(times) > 1:
        parts.append(f"read {prompt_length} tokens at {prompt_length / (times[1] - times[0]):.0f} tokens/s")
    if len(times) > 2:
        parts.append(f"wrote {len(times) - 1} at {(len(times) - 2) / (times[-1] - times[1]):.1f} tokens/s")
    if parts:
        print(f"[{'; '.join(parts)}]", file=sys.stderr)


def questions() -> Iterator[str]:
    while True:
        try:
            line = input("> " if sys.stdin.isatty() else "").strip()
        except EOFError:
            return
        if line:
            yield line


def converse(chat: Chat) -> None:
    for question in questions():
        try:
            chat.reset() if question.lower() == "/reset" else chat.answer(question)
        except KeyboardInterrupt:
            continue  # It ends the answer, and not the conversation.
        except Error as error:
            if not sys.stdin.isatty():
                raise
            tell(error)


def tell(error: Exception) -> None:
    print(f"error: {printable(str(error))}", file=sys.stderr)


def main(words: Sequence[str]) -> int:
    options = arguments_of(words)
    try:
        model = load(options.model, threads=options.threads)
        chat = Chat(model, *load_tokenizer(options.tokenizer), options)
        converse(chat) if options.prompt is None else chat.answer(options.prompt)
    except (Error, OSError, ValueError) as error:
        tell(error)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0
