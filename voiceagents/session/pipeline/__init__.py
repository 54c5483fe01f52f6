"""The path of a turn. Read it in this order:

input      the turn machine's commands, typed text and keys
turn       a committed turn on its way into history, and the draft begun ahead of it
reply      one answer: a draft, its tools, and the next draft
draft      one response, held behind a gate until it is known to be wanted
snapshot   the conversation as that response sees it
cascade    the LLM and the TTS that fill it
speech     from there to the playout
tools      the tool calls of one response

The other modules keep time over that path, and speak up when it is late or fails.
"""
