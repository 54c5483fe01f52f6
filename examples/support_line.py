"""A support line with skills, a guardrail, a spoken approval and a delegate.

    voiceagents call examples/support_line.py \\
        --say "Order A17 came broken. Please refund my 40 dollars." --say "Yes, please."
"""

from voiceagents import (
    Agent,
    AgentContext,
    PromptConfig,
    SensitiveNumbers,
    Skill,
    ToolError,
    VoiceApp,
    end_call,
    tool,
)

ORDERS = {"A17": {"item": "kettle", "dollars": 40, "days_ago": 12}}
POLICY = "Broken goods are refunded in full for 30 days. Anything else gets store credit."


@tool(read_only=True)
def find_order(order: str) -> dict:
    """Look up an order by its number."""
    if order not in ORDERS:
        raise ToolError("There is no such order.")
    return ORDERS[order]


@tool(needs_approval=True, read_back="That is a refund of {dollars} dollars for order {order}.")
def refund(ctx: AgentContext, order: str, dollars: int) -> str:
    """Refund an order. The caller is asked to confirm, so do not ask them yourself."""
    if not 0 < dollars <= find_order(order)["dollars"]:
        raise ToolError("A refund cannot be more than the order cost.")
    if order in ctx.userdata:
        raise ToolError("That order has been refunded already.")
    ctx.userdata[order] = dollars
    return "Refunded to the card that paid."


orders = Skill("orders", "Say where an order stands.", tools=find_order)
refunds = Skill(
    "refunds",
    "Give money back.",
    instructions="Ask the policy expert before any refund. Never ask for a card number.",
    tools=refund,
    input_guardrails=SensitiveNumbers(),
    output_guardrails=SensitiveNumbers(),
)

policy_expert = Agent(
    id="policy_expert",
    description="Decides what a customer is owed. Give it the order number and the complaint.",
    instructions=f"Look up the order, and say in one sentence what is owed. {POLICY}",
    tools=find_order,
)

support = Agent(
    id="support",
    instructions="You answer the support line of a kitchenware shop.",
    greeting="Support, how can I help?",
    skills=[orders, refunds],
    delegates=[policy_expert],
    tools=end_call,
)

app = VoiceApp(support, prompt=PromptConfig(append="Never promise a delivery date."))
