"""The voice for each language, when the user chose none. docs/piper.md has their licences."""

from voiceagents.toolkit import subtags

# All are read by espeak-ng, which comes with piper-tts. "*" is any other region.
VOICES = {
    "cs": "cs_CZ-jirka-medium",
    "da": "da_DK-talesyntese-medium",
    "de": "de_DE-thorsten-medium",
    "en": "en_US-ljspeech-medium",
    "es": "es_ES-davefx-medium",
    "es-es": "es_ES-davefx-medium",
    "es-*": "es_MX-ald-medium",
    "fi": "fi_FI-harri-medium",
    "fr": "fr_FR-siwis-medium",
    "hi": "hi_IN-rohan-medium",
    "hu": "hu_HU-anna-medium",
    "it": "it_IT-paola-medium",
    "nl": "nl_NL-pim-medium",
    "no": "no_NO-talesyntese-medium",
    "pl": "pl_PL-gosia-medium",
    "pt": "pt_BR-faber-medium",
    "pt-pt": "pt_PT-tugão-medium",
    "ro": "ro_RO-mihai-medium",
    "ru": "ru_RU-denis-medium",
    "sv": "sv_SE-nst-medium",
    "vi": "vi_VN-vais1000-medium",
    "zh": "zh_CN-huayan-medium",
}


def default_voice(language: str) -> str | None:
    code, *rest = subtags(language)
    keys = [f"{code}-{rest[-1]}", f"{code}-*", code] if rest else [code]
    return next((VOICES[key] for key in keys if key in VOICES), None)
