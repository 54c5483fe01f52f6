"""Prompts have owners, and mail keeps its handler's writes.

Earlier prompts belong to nobody, so every agent goes on finding the one that it had.
"""

from alembic import op
from sqlalchemy import Column, DateTime, Integer, PrimaryKeyConstraint, Text

revision = "0002"
down_revision = "0001"

NOBODY = "4f53cda18c2baa0c0354bb5f9a3ecbe5"  # `labels.EVERYONE`


def upgrade() -> None:
    # SQLite cannot change a primary key, so the table is made again.
    op.rename_table("voiceagents_prompts", "voiceagents_old_prompts")
    kinds = {"id": Text, "owner": Text, "version": Integer, "label": Text, "metadata": Text}
    kinds |= {"template": Text, "created_at": DateTime}
    op.create_table(
        "voiceagents_prompts",
        *(Column(name, kind, nullable=False, autoincrement=False) for name, kind in kinds.items()),
        PrimaryKeyConstraint("id", "owner", "version", name="voiceagents_prompts_key"),
    )
    op.execute(
        f"INSERT INTO voiceagents_prompts SELECT id, '{NOBODY}', version, '{NOBODY}', '{{}}', "
        "template, created_at FROM voiceagents_old_prompts"
    )
    op.drop_table("voiceagents_old_prompts")
    op.create_index("voiceagents_prompts_label", "voiceagents_prompts", ["id", "label"])
    op.add_column("voiceagents_mail", Column("writes", Text, nullable=False, server_default="[]"))
