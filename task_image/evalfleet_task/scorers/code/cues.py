"""Phrases with which a reply presents its code. They match lower-case text without Markdown."""

import re

_CODE = (
    r"(?:version|approach|implementation|solution|code|way|attempt|example|variant|one|function|method"
    r"|answer|option|form|program|snippet|definition|block)s?"
)
_A_CODE = rf"(?:[\w-]+ )?{_CODE}\b"
_BAD = r"(?:wrong|incorrect|buggy|broken|flawed|faulty|bad|erroneous|failing|mistaken|non-working)"
_SLIP = r"(?:mistake|pitfall|bug|error|trap|gotcha|misconception|misreading|slip|blunder)s?"
_FAILS = (
    rf"(?:(?:\bis|'s|\bare|\bbe|\bgoes|\bgo) (?:\w+ly |also |just )?(?:{_BAD}|not (?:correct|right)"
    rf"|an? (?:\w+ )?{_SLIP})|isn't (?:correct|right)|\bfails?|\bbreaks?|(?:not|n't) work"
    r"|(?:has|have|contains) an? (?:[\w-]+ )?bug"
    r"|(?:give|return|produce)s? (?:the |an? )?(?:wrong|incorrect))\b"
)
# A word that stands by itself, as in "Wrong:" or "Option 2 (incorrect)".
_LABEL = r"(?:^|(?<=[.!:-] )|(?<=\())(?:{})(?= ?(?:[:()]|- |$|[.!]+\Z))"
_COMMAND = r"(?:^|(?<=[.!,;:-] )|(?<=so )|(?<=just ))"
_NOT_EARLIER = r"(?! (?:\w+ )?(?:above|earlier)\b)"
_NOT_DENIED = r"(?<!not )(?<!n't )(?<!never )"
_IN_SOME_CASE = r" (?:only |\w+ly )?(?:if|for|when|on|with|in|unless|out|down|up|early|the|fast|fix)\b"


def _cues(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns), re.MULTILINE)


# These cues describe the code that follows.
MISTAKE = _cues(
    rf"\b{_BAD} {_A_CODE}{_NOT_EARLIER}|\b{_CODE} with (?:an?|the) (?:\w+ )?bug",
    _LABEL.format(rf"{_BAD}|{_SLIP}|avoid|don't|before|original|fails"),
    r"\b(?:common|typical|frequent|classic|easy|usual|popular|beginner\S*|rookie|another) "
    rf"(?:\w+ )?{_SLIP}\b(?! (?:in (?:my|the|this|that)|i|remains|above|handling|message)\b)",
    rf"\b{_SLIP} (?:to (?:avoid|watch)|(?:would|might) be|(?:that )?(?:people|many|beginners|i often see))",
    r"\b(?:anti-?pattern|counter-?example|tempt(?:ed|ing)|beware|watch out for|(?:what|things?) to avoid)",
    r"\b(?:is|are|often|sometimes|might|could|to) (?:mistakenly|incorrectly|wrongly|accidentally)\b",
    r"(?:n't|\bnot|\bnever|\bnot to|\bavoid) (?:\w+ly )?"
    r"(?:(?:do|doing)(?: (?:it|this|that|is|the following)\b|:|$)|(?:write|writing|confuse|implement)\b)",
    r"(?:n't|\bnot|\bnever|\bavoid) (?:use |using |submit |copy )?(?:(?:this|these)(?: "
    rf"{_CODE})?(?=[:,.!]| as| because|$)|the following|something like)[^.\n]*\.?\Z",
    r"\b(?:get (?:it|this) wrong|did wrong|rejected|some(?:one|body) (?:might|may|could))\b",
    r"\b(?:people|beginners|students|some|many)(?: \w+){0,2} (?:write|try)\b",
    rf"\b(?:the following|below)(?:,? \w+){{0,3}}? ?{_FAILS}",
    # A failure counts unless its subject is earlier code, or another clause changes the subject.
    r"(?:^|(?<=[.!] ))(?!(?:\w+, |but )?(?:that|it)\b)"
    r"(?![^.\n]*\b(?:previous|earlier|first|my|our|still|above(?!,))\b)"
    rf"[^.\n]{{0,200}}?{_FAILS}(?:(?: [\w'-]+){{0,8}}|,? (?:because|since|as)[^.,;\n]*| \([^()]*\)):\Z",
    rf"\b(?:your|the) (?:original|old) {_A_CODE}(?: (?:was|again|looked like this|you \w+))?(?=[:,]| \(|$)",
    r"\b(?:instead of|rather than|as opposed to|not)(?: \w+ing)?(?: like)?(?: this| the following)?:\Z",
    rf"\bwhich (?:is|was) {_BAD}:\Z",
    r"\bbefore (?:the|my) (?:fix|change)|[❌✗✘🚫]",
    r"常见的?(?:错误|误区)|错误的?(?:写法|示例|示范|做法|版本|实现)|不要这样|反例",
)
OFFER = _cues(
    r"\b(?:if|in case|should) you(?:'d|'re| would| are| also| ever| really| only| do| don't| can't)* "
    r"(?:have|want|need|prefer|like|rather|wish|use|using|working|work|on|run|care|allowed|dealing|can)\b"
    r"(?![^.\n]*\b(?:tests?|pass|has to be|must be)\b)",
    r"\bif [\w -]{1,30} (?:is|are) (?:available|installed|allowed|an option|a concern|preferred|needed"
    r"|critical|important)\b|\bdepending on your\b",
    r"\b(?:optionally|bonus|for fun|as an aside|side note|out of interest|for \w+ purposes)",
    _LABEL.format("optional") + r"|(?:^|\ban )optional (?!arg|param)",
    r"\b(?:for|by|in) (?:comparison|contrast|completeness|reference|illustration|the curious|those who)\b",
    r"\bnot (?:required|needed|necessary|recommended|part of)|\bpython 2|\brequires (?:a gpu|installing|x\))",
    r"如果你|可选|仅供参考",
)
ALTERNATIVE = _cues(
    r"\b(?:alternat(?:e|ives?|ively)|equivalent(?:ly)?|variations?|variants?|one-?liner)\b",
    rf"\b(?:another|other) {_A_CODE}|\b(?:can|could|may|might) also\b|\balso (?:possible|works?)\b",
    r"\b(?:you|one) (?:could|might)\b|\bthe same (?:thing|idea|logic) (?:using|with|in|as)\b",
    r"(?:^|(?<=\. ))or\b|也可以|还可以|另一种|另外一种|或者|其他(?:写法|方法)",
)
DRAFT = _cues(
    rf"\b(?:naive|brute[- ]force|initial|rough|slow|slower|inefficient) {_A_CODE}{_NOT_EARLIER}",
    r"\b(?:first (?:attempt|try|pass|idea|thought)|draft|sketch|pseudo-?code)\b|草稿|初稿",
)
IMPROVEMENT = _cues(
    rf"\b(?:right|proper|working|better|actual|real|good|new) {_A_CODE}{_NOT_EARLIER}",
    rf"\b(?:revised|updated|improved|optimi[sz]ed|rewritten){_NOT_EARLIER}",
    _LABEL.format("correct|right|good|better|after|do|solution|answer"),
    rf"{_COMMAND}(?:instead\b(?! of)|(?:use|write|do|try) (?:this|the following)\b)|\bshould (?:be|read):",
    r"\bput(?:ting)? (?:it|this|everything) (?:all )?together|\b(?:my|the) (?:solution|answer)(?: is)?:\Z",
    rf"\b(?:to avoid|avoids|avoiding|prevent\w*|without|free of) (?:[\w-]+ ){{0,3}}{_SLIP}|[✅✓✔]",
)
# Unlike an improvement, this makes even an alternative the answer.
FIX = _cues(
    r"(?<!before the )(?<!before my )(?<!to )\b(?:fix(?:e[sd]|ing)?|correct(?:ed|ion|ing))\b"
    rf"(?!-| (?:size|length|point|number)){_NOT_EARLIER}|{_COMMAND}to (?:fix|correct)\b",
    r"\b(?:need|have|how) to fix",
    rf"{_NOT_DENIED}\b(?:correct|complete|full) {_A_CODE}{_NOT_EARLIER}",
    r"修正|修复|改正|正确的?(?:写法|做法|版本|实现|代码)",
)
FINAL = _cues(
    rf"\bfinal(?:,? \w+)? {_CODE}\b{_NOT_EARLIER}|{_LABEL.format('final')}|最终",
    rf"{_NOT_DENIED}\b(?:(?:recommend|prefer|submit|submitting|(?:go|going) with)"
    rf" (?:this(?: {_CODE}| instead|(?=[:.,]|$))|the following)|recommended|preferred)\b",
    r"\b(?:is|'s) (?:the one (?:to|i|you)|my answer)|\bi(?:'d| would)? recommend:",
)
# These cues turn from a mistake to its remedy: "A common mistake is to skip zero, so we check:".
REMEDY = _cues(
    r"\b(?:let me|let's|i'll|i will|i've|we(?:'ll)? (?:need|must|should|can|add|check|use|write))\b"
    r"(?! (?:avoid|not|see|show|look))",
    r"(?<!like )\b(?:so|therefore|hence|thus)(?: (?:we|i|use|add|here)\b|,|:)|\b(?:make sure|remember) to\b",
    r"\b(?:handles|handled|to handle|guards?|accounts? for|avoids|to avoid (?:it|this|that)|safer?|robust)\b",
    r"\b(?:works|done|written|it|this|that|them) (?:correctly|properly)\b",
    r"\bhere(?:'s| is) (?:mine|my|what works)\b",
)

# These cues describe the code that came before.
LOOKING_BACK = _cues(
    r"^(?:\w+, |but )?(?:that(?:'s| is| was| has| had)|(?:this|it) (?:was|had))\b",
    rf"^(?:\w+, |but )?(?:(?:the|my) (?:above|previous)|that {_CODE}|the {_CODE} above)\b",
    rf"^(?:\w+, |but )?this(?: {_CODE})? (?:is|has)\b.*[.!]$",
)
RETRACTION = _cues(
    r"\b(?:wait(?! for)|oops|whoops|hmm+|sorry|apolog\w+|hold on|scratch that|on second thoughts?)\b",
    rf"\bmy (?:{_SLIP}|bad)\b",
    rf"\bi (?:\w+ly |just |have )?(?:made an? (?:\w+ )?{_SLIP}|forgot|missed|misread"
    r"|misunderstood|overlooked|reali[sz]ed?|was wrong|accidentally|mistakenly)\b|等等|抱歉|不对",
)
FAULT = _cues(
    rf"\b(?:this|that|it|above|{_CODE})(?: \w+){{0,2}}? ?{_NOT_DENIED}"
    rf"(?:{_FAILS}|(?:not|n't) (?:handle|pass|account|quite|right)|misses|crashes|too slow|times? out)",
    rf"\b(?:this|that|it|above|previous)(?: {_CODE})? ?(?:is|'s|was|has|had|contain(?:s|ed)) "
    rf"(?:(?!no|now)\w+ ){{0,3}}(?:{_BAD}|{_SLIP}|flaw|problem with|inefficient)\b",
    r"(?:^|(?<=[.!] ))(?:wrong|incorrect|no)[.!]|有(?:问题|错|误)",
)
REJECTION = _cues(
    r"(?:^|(?<=[.!] ))(?:(?:but|however|no|wait|oops|hmm|actually|note|that|and)\W+){0,3}"
    rf"(?:(?:this|that|the above|the (?:\w+ )?{_CODE} above)(?: {_A_CODE})?,? ?"
    rf"(?:however, |would |does|wo|will |looks \w+,? but (?:it ?)?)? ?{_FAILS}"
    rf"|(?:don't|do not|never) (?:do|use|write) (?:this|that)\b(?: {_CODE})?+)(?!{_IN_SOME_CASE})"
    r"(?![^.\n]*:$)",
)
# A comment at the end of a line of code.
FLAG = _cues(
    rf"^[^#\n]*[^#\s][ \t]+#[^\w\n]{{0,9}}(?:(?:{_BAD}|bug|mistake)(?: ?[:!]| - |$)|[❌✗✘])"
    r"(?!.*\b(?:fix|was\b))"
)

# These name a version by its order.
ORDINALS = {"first": 0, "original": 0, "former": 0, "second": 1, "third": 2, "last": -1, "latter": -1}
_NTH = (
    rf"(?:(?:the|my) (?P<word>{'|'.join(ORDINALS)})(?: {_CODE}\b|(?=[.,;]| is| was|$))"
    rf"|{_CODE} #?(?P<digit>[1-9])\b)(?: above)?"
)
FOR_THE_NTH = (
    _cues(
        rf"{_NOT_DENIED}\b(?:recommend|prefer|submit|(?:go|stick)(?:ing)? (?:with|to|back to)|use|keep"
        rf"|answer is) {_NTH}"
    ),
    _cues(
        rf"{_NTH} (?:is (?:my (?:final )?answer|the (?:one to|correct|right|answer))"
        r"|was (?:right|correct|fine))"
    ),
)
AGAINST_THE_NTH = (
    _cues(rf"{_NTH} (?:is|was) {_BAD}"),
    _cues(rf"\b(?:ignore|disregard|(?:don't|do not|never) use) {_NTH}"),
)
HEDGE = _cues(r"\b(?:if|when|unless|for|but|also|too|though|although|otherwise|while|could|can)\b")

# A heading with one of these words applies to all the code under it.
SEVERAL = _cues(
    r"\b(?:mistakes|pitfalls|errors|bugs|traps|gotchas|alternatives|variations|variants|ways|approaches"
    r"|versions|solutions|implementations)\b"
)
# A paragraph that only continues the one before it.
CARRIES_ON = re.compile(r"(?:for (?:example|instance)|e\.g\.|like (?:this|so)|as in|example|then|code),?:?")
