"""Answers to a read-back in other languages than English. The examples are model-written."""

from datetime import date
from decimal import Decimal

import pytest

from voiceagents import ApprovalRequest
from voiceagents.languages import load
from voiceagents.tools.answers import Meaning, Proposal, meaning_of
from voiceagents.tools.approval import read_back

YESES = {
    "es": (
        "Sí.|Sí, claro, adelante.|Vale, perfecto.|De acuerdo.|Sí, por favor.|Claro que sí.|"
        "Sí, está bien.|Correcto, gracias.|Sí, sí, hágalo.|Adelante, por favor.|Sí, eso es.|"
        "Dale.|Por supuesto.|Sí, me parece bien.|Sí señor, todo correcto.|Okay, confirmo.|"
        "Sí, puede proceder.|Perfecto, muchas gracias.|Sí, no hay problema.|"
        "Sí, resérvela, por favor."
    ),
    "fr": (
        "Oui.|Oui, bien sûr, allez-y.|D'accord.|Oui, c'est ça.|Parfait, merci.|"
        "Oui, s'il vous plaît.|Tout à fait.|C'est bon pour moi.|Ouais, ça marche.|"
        "Oui oui, je confirme.|Très bien.|Oui, c’est correct.|Absolument.|OK, faites-le.|"
        "Oui, pas de problème.|Oui, ça me va.|Exactement.|Oui madame, merci beaucoup.|"
        "Oui, vous pouvez y aller.|Volontiers."
    ),
    "de": (
        "Ja.|Ja, bitte.|Ja, genau, machen Sie das.|Einverstanden.|Ja, das passt.|Okay, danke.|"
        "Ja, gerne.|Das stimmt.|Alles klar.|Ja, das ist richtig.|In Ordnung.|Ja, natürlich.|"
        "Jawohl.|Passt.|Ja, kein Problem.|Perfekt, vielen Dank.|Ja, auf jeden Fall.|"
        "Klar, mach das.|Ja, bitte buchen.|Ja, so ist es gut."
    ),
    "pt": (
        "Sim.|Sim, pode fazer.|Claro, pode sim.|Isso mesmo.|Tá bom.|Sim, por favor.|"
        "Está certo.|Pode confirmar.|Com certeza.|Perfeito, obrigada.|Sim, sim, confirmo.|"
        "Beleza.|Sim, sem problema.|Combinado.|É isso aí.|Sim senhor, tudo certo.|"
        "Ok, pode seguir.|Exatamente.|Sim, pode ser.|Sim, pode reservar."
    ),
    "hi": (
        "हाँ।|हाँ जी, कर दीजिए।|जी हाँ।|ठीक है।|हां, बिल्कुल।|हाँ, सही है।|जी, कर दो।|"
        "बिल्कुल सही।|हाँ हाँ, ठीक है, धन्यवाद।|ओके, कर दीजिये।|हाँ, कन्फर्म कर दीजिए।|"
        "जी बिल्कुल।|हाँ, आगे बढ़िए।|ज़रूर।|हाँ, कोई दिक्कत नहीं।|Haan ji, kar dijiye.|"
        "हाँ, चलेगा।|ठीक है जी।|हाँ, यही सही है।|हाँ, बुक कर दीजिए।"
    ),
    "zh": (
        "对。|对，没问题。|好的。|是的，谢谢。|可以。|行，就这样。|好的，麻烦你了。|没错。|"
        "确认。|对对对。|嗯，好的。|當然可以。|好，请继续。|是的，我确认。|可以的，谢谢你。|"
        "好啊。|對，沒問題。|同意。|好的，就这么办吧。|好的，帮我订吧。"
    ),
}
OTHERS = {
    "es": (
        "No.|Sí, pero mañana.|¿Sí?|Creo que sí.|Sí, sí, no, espere.|Claro que no.|"
        "Si es gratis.|Si está bien|Puede ser.|No sé.|Sí, bueno...|Gracias.|Mejor no.|"
        "Sí, para cinco.|Vale, aunque no estoy seguro.|¿Es correcto?|Supongo.|Sí. Cancélalo.|"
        "Está bien, déjelo.|No, está bien.|Ya veremos.|Sí, y|Tal vez sí.|Adelante no.|"
        "No, hay problema."
    ),
    "fr": (
        "Non.|Oui, mais demain.|Oui ?|Je pense que oui.|Oui, enfin non.|Bien sûr que non.|"
        "Si c'est gratuit.|Peut-être.|Je ne sais pas.|Oui, euh|Merci.|Ça va, merci.|"
        "C'est bon, merci.|Oui, pour cinq.|Pas d'accord.|Est-ce que c'est bon|Oui. Attendez.|"
        "Oui, annulez.|C'est bon, laissez tomber.|Non, c'est bon.|Mouais.|Oui, sauf le prix.|"
        "Pas tout à fait.|Oui et|On verra."
    ),
    "de": (
        "Nein.|Ja, aber morgen.|Ja?|Ich glaube schon.|Ja, nein, warten Sie.|Natürlich nicht.|"
        "Wenn es kostenlos ist.|Vielleicht.|Na ja.|Jein.|Danke.|Passt schon.|Schon gut.|"
        "Ja, für fünf.|Ist das richtig|Stimmt das|Ja, ähm|Ja. Stornieren.|Auf keinen Fall.|"
        "Bitte?|Ja ja.|Ja, oder|Nicht ganz richtig.|Mach ich selbst.|Ja, eigentlich schon."
    ),
    "pt": (
        "Não.|Sim, mas amanhã.|Sim?|Acho que sim.|Sim, não, espera.|Claro que não.|"
        "Se for de graça.|Talvez.|Não sei.|Pois sim.|Obrigado.|Pode deixar.|Sim, para cinco.|"
        "Pode não.|Está certo?|Sim. Cancela.|Tá bom, deixa pra lá.|Não, tá bom.|Sei lá.|"
        "Sim, e|Mais ou menos.|Pode ser que sim.|Isso não.|Será|Pode parar."
    ),
    "hi": (
        "नहीं।|जी नहीं।|हाँ, लेकिन कल।|हाँ?|शायद।|हाँ, नहीं, रुकिए।|बिल्कुल नहीं।|"
        "अगर मुफ़्त है तो।|पता नहीं।|जी?|धन्यवाद।|रहने दीजिए।|ठीक है, रहने दो।|"
        "हाँ, पाँच के लिए।|क्या यह सही है|ठीक है ना|हाँ, कैंसल कर दो।|मत कर दीजिए।|"
        "ठीक नहीं है।|हाँ, और|अच्छा।|शायद हाँ।|हाँ, बाद में कर दीजिए।|हाँ तो|हाँ, दो कर दो।"
    ),
    "zh": (
        "不对。|对不起。|好像不行。|不是。|好，但是明天。|对吗？|对吧|可以吗|应该可以吧。|"
        "好，等一下。|好是好。|可以是可以|不好。|谢谢。|不用了，谢谢。|行了行了。|"
        "好的，五个人。|是不是|有问题。|好，取消吧。|我不确定。|好贵。|是吗|对，不对。|"
        "好，那个"
    ),
}


def meaning(code, *turns, tool="book_table", **own):
    said = [(text, False) for text in turns]
    return meaning_of(said, Proposal(tool, "mesa 4"), language=load(code), **own)


@pytest.mark.parametrize("code", YESES)
def test_ordinary_yeses_pass_and_nothing_else_does(code):
    assert [a for a in YESES[code].split("|") if meaning(code, a) is not Meaning.YES] == []
    assert [a for a in OTHERS[code].split("|") if meaning(code, a) is Meaning.YES] == []


@pytest.mark.parametrize("code", YESES)
def test_no_yes_survives_an_objection_a_question_mark_or_an_unknown_word(code):
    for yes in YESES[code].split("|")[:6]:
        for more in (*load(code).objections, *load(code).doubts, "?", "xyzzy"):
            assert meaning(code, yes, more) is not Meaning.YES, (yes, more)


@pytest.mark.parametrize(
    ("code", "refuses", "unclear"),
    [
        ("es", "Sí, para cinco.", "No le he oído."),
        ("es", "¿Cuánto cuesta?", "¿Puede repetirlo?"),
        ("de", "Ja, aber morgen.", "Wie bitte?"),
        ("hi", "जी नहीं।", "पता नहीं।"),
        ("zh", "不对。", "对不起。"),
        ("zh", "好像不行。", "好是好。"),
    ],
)
def test_a_refusal_goes_to_the_model_and_a_doubt_is_asked_again(code, refuses, unclear):
    assert (meaning(code, refuses), meaning(code, unclear)) == (Meaning.NO, Meaning.UNCLEAR)


def test_an_order_to_act_agrees_only_with_the_tool_that_does_it():
    assert meaning("es", "Sí, cancélela.", tool="cancel_booking") is Meaning.YES
    assert meaning("es", "Sí, cancélela.", tool="book_table") is Meaning.NO
    assert meaning("es", "Sí, resérvela.", tool="cancel_booking") is not Meaning.YES
    assert meaning("es", "Cancélela.", tool="cancel_booking") is not Meaning.YES


@pytest.mark.parametrize(
    ("code", "tool", "details", "answer", "agrees"),
    [
        ("es", "book", "El martes.", "Sí, el martes me va bien.", True),
        ("es", "pay", "Pagar 40 euros.", "Sí, cuarenta euros.", True),
        ("zh", "book", "星期二", "对，周二可以。", True),
        ("es", "book", "El martes.", "El martes.", False),
        ("es", "book", "El martes.", "Sí, el jueves.", False),
        ("es", "book", "Del lunes al martes.", "Sí, el lunes está bien.", False),
        ("es", "cancel", "El martes.", "Sí, el martes está bien.", False),
        ("es", "move", "Del martes al día 5.", "Sí, el martes.", False),
        ("es", "pay", "Pagar 40,50 euros.", "Sí, 40 euros.", False),
        ("es", "pay", "Pagar 40 euros.", "Sí, 40,40 euros.", False),
        ("es", "pay", "Pagar 4 euros.", "Sí, cuatro cuatro.", False),
        ("es", "pay", "Pagar menos 40 euros.", "Sí, 40 euros.", False),
    ],
)
def test_a_yes_may_repeat_a_detail_that_can_mean_nothing_else(code, tool, details, answer, agrees):
    judged = meaning_of([(answer, False)], Proposal(tool, details), language=load(code))
    assert (judged is Meaning.YES) == agrees


def test_an_agents_own_list_is_all_that_counts():
    assert meaning("es", "Confirmo, gracias.", yes_phrases=["confirmo"]) is Meaning.YES
    assert meaning("es", "Sí.", yes_phrases=["confirmo"]) is not Meaning.YES


def test_the_default_read_back_has_no_english_that_can_be_avoided():
    values = {"amount": Decimal("-1.250"), "to_account": ["A*", "B"], "urgente": True, "notes": ""}
    request = ApprovalRequest("1", "a", "send_money", values | {"amount": "-1.250"})
    assert read_back(request, None, values, "es") == (
        "Para confirmar: enviar dinero, con importe menos 1,250, "
        "cuenta de destino A asterisco y B, urgente sí, notas nada."
    )
    assert "menos 1.250" in read_back(request, None, values, "es_MX")


def test_a_template_names_days_and_writes_amounts_in_the_language():
    values = {"day": date(2027, 3, 2), "price": 1250.5}
    request = ApprovalRequest("1", "a", "book", values)
    said = read_back(request, "{day:%A, %d. %B}, {price:,.2f} Euro.", values, "de")
    assert said == "Dienstag, 02. März, 1250,50 Euro."


@pytest.mark.parametrize(
    ("code", "answer"),
    [
        ("es", "Sí, haga la reserva."),
        ("es", "Sí, reserve la mesa."),
        ("fr", "Oui, faites la réservation."),
        ("de", "Ja, bitte reservieren Sie den Tisch."),
        ("pt", "Sim, confirmo a reserva."),
        ("hi", "हाँ, टेबल बुक कर दीजिए।"),
        ("zh", "好的，帮我订一下。"),
    ],
)
def test_naming_the_deed_agrees_only_with_a_tool_that_does_it(code, answer):
    assert meaning(code, answer, tool="book_table") is Meaning.YES
    for other in ("cancel_booking", "booking_cancel", "reservation_delete", "reserva_anular"):
        if code == "es" or other != "reserva_anular":
            assert meaning(code, answer, tool=other) is not Meaning.YES, other


def test_another_thing_or_a_wry_answer_with_thanks_is_no_yes():
    assert meaning("es", "Sí, reserve la mesa.", tool="book_room") is not Meaning.YES
    assert meaning("es", "Vale, vale, ya.") is Meaning.UNCLEAR
    assert meaning("fr", "C'est bon, merci madame.") is Meaning.UNCLEAR
