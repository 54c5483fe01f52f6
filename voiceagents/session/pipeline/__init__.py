"""The path of a turn. docs/architecture.md follows one through these, in this order:

input      the turn machine's commands, typed text and keys
turn       the draft begun ahead of a turn's end, and the committed turn's way into history
snapshot   the conversation as one response sees it
draft      one response, held behind a gate until it is known to be wanted
cascade    the LLM and the TTS that fill it
reply      one answer: a draft, its tools, and the next draft
speech     from there to the playout
tools      the tool calls of one response

The other modules end a reply, keep time over it, and speak up when it is late or fails.
"""
