# The word lists that extraction uses, for each language. English applies to every reply. Another language applies
# if the dataset declares it, or if the reply contains its `script` or one of its `signs`.
#
# Each entry lists regular expressions, in lower case, with "|" between them. Where an entry is folded over lines,
# the space after a "|" is not part of it. A word is matched whole, unless the language has `spaced: false`.
#
#   answer, verdict, rating   Nouns that announce a value: "answer: 18", "the grade is B"
#   choice                    Nouns that announce a choice: "the best option is B"
#   stems                     Plain strings that stand in for those nouns in a long reply, for speed
#   field                     Further names of a JSON field or a tag that holds the answer
#   is                        Verbs that link such a noun to its value
#   seeks                     Verbs that make such a noun the goal of a step: "to find the answer:"
#   gives                     Other verbs that lead to a value in prose: "we get 18"
#   final                     Adjectives that mark a statement as final: "final answer"
#   own                       Other words that may stand beside the noun: "my correct answer"
#   option, letters           Words before a choice's letter; the language's own letters for choices
#   ending                    Words that may close a sentence after its value
#   choose, rate              Verbs before a choice or a verdict: "I pick B", "I rate it 7"
#   is_answer, is_right       Words after the answer, or after a choice that is called right: "B is correct"
#   is_wrong, not             Words after a rejected value; words before one
#   besides                   Words before a value that is only used for comparison
#   about                     Filler that may stand before a value
#   nothing                   Words in a value's place that say there is no single value
#   remark                    Words that comment on the answer without giving it: "the answer is correct"
#   or, and, to               Words that join two values
#   equals, operator          "=" and the signs of arithmetic, in words
#   so, but, because          Words that begin a conclusion, a contrast and a reason
#   within                    Words that make a number a circumstance: "in 3 hours"
#   if, would, unreal         Words that begin a condition, and words that make it counterfactual
#   others                    Words that attribute a statement to someone else, or call it a mistake
#   whose                     The same, directly before a noun: "the student's answer"
#   check, note               Words that begin a check; words that begin a side remark or a sign-off
#   back                      Words that occur in a check, but also in a step of the working
#   elsewhere, step           Words that turn to another problem; words whose number is only an index
#   explanation               Words that begin the reasons for an answer that was given first
#   restates, pronoun         Words that begin a restatement; pronouns that begin a description
#   wait                      Self-interruptions at the start of a sentence
#   turn, again               Other signs of a change of mind: at the start of a sentence, and anywhere
#   mistake, that_is_wrong    Retractions; retractions that count only directly after the answer
#   fails, unable             Words that say a value does not hold; words that say there is no answer
#   lacks                     Requests for more information, which retract no stated answer
#   guess, unsure             Words that make a sentence tentative; other words of doubt
#   correct, incorrect        A judge's verdicts in words
#   mended, faulty            Words that present code as a correction, and as a mistake
#   shown                     Tags in which a judge repeats what it was shown
#   question, asks            Headings of a question; words before the unit that a question asks for
#   negative                  Words for a minus sign
#   scales                    Words that multiply the number before them, with their factors

en:
  answer: answer|answers(?= are|:)|ans(?=\.?:)|(?<=final )(?:result|solution|value)
  choice: >-
    (?:correct|right|best|final|my|closest|chosen|selected|most \w+) (?:option|choice|letter|one|statement|response|match)|
    (?:option|choice|selection)(?=:)
  verdict: grade|verdict|judge?ment|(?:decision|assessment|evaluation|correctness|result|conclusion)(?=:)
  rating: rating|score
  stems:
    answer: [answer]
    choice: [option, choice, is correct]
    verdict: [grade, verdict]
    rating: [rating, score]
  field: result|solution|output|prediction|response|option|choice|letter|selection|correct|is correct|label|decision
  is: >-
    (?:is|are|equals|remains|stays)(?: equal to)?|(?:would|should|must|will|has to|seems to|appears to) be|
    comes (?:out )?to|works out to|turns out to be
  final: final|overall|corrected|revised|updated
  own: the|my|our|a|correct|right|best|short|exact|true|actual|real|simplified|numeric(?:al)?|total|here|then|therefore
  option: 'option|choice|letter|answer(?: choice)?|alternative'
  choose: >-
    (?:i|we)(?:'d|'ll|'m|[ ]am|[ ]would|[ ]will|[ ]should|[ ]must)? (?:choose|pick|select|go(?:ing)? with|settle on|opt for)|
    match(?:es|ing)|correspond(?:s|ing) to|(?:this|that|which) is(?= option|[ ]choice)|that leaves|leaving(?: only)?|
    (?:chang|switch)(?:e|ing)?(?: (?:my \w+|it))? to
  rate: >-
    i(?: would|[ ]will|'d|'ll)? (?:grade|rate|score|give|mark|award|assign)(?: (?:the|this) (?:answer|response|reply|essay|
    solution|candidate)|[ ]it|[ ]this)?(?: as)?(?: an?(?= \d|[ ][ab]\b|[ ]grade|[ ]rating|[ ]score))?(?: (?:grade|rating|score) of)?
  is_answer: >-
    (?:is|must be) (?:the|my|our) (?:only |final |correct |right |best ){0,2}answer(?! to\b|[ ]for\b|[ ]if\b)|
    it is(?=[.!])
  is_right: >-
    (?:is|must be) (?:correct|right(?! that)|the (?:only )?(?:correct|right|best|closest|most \w+)(?! in\b))|
    (?<=[-–—:(→] )(?:correct|right)(?=[.!,:;)]|[ ]?$|[ ][-–—✓])|(?<=\()correct(?: answer)?(?=\))
  is_wrong: >-
    is (?:wrong|incorrect|false)|is(?: not|n't) (?:it|right|correct|valid|the (?:\w+ )?(?:answer|one))|
    was (?:wrong|a mistake)|(?:does not|doesn't|cannot|can't) (?:fit|work|be)|
    is (?:a|the) (?:tempting|common (?:mis|err|wrong)|trap|distractor)\w*
  not: >-
    not|never|nor|neither|\w+n't(?: be|[ ]choose|[ ]pick)?|(?:cannot|not) be|eliminates?|rules? out|
    wrong|incorrect
  about: >-
    about|approximately|approx\.?|around|roughly|exactly|equal to|therefore|thus|then|simply|clearly|probably|likely|
    most likely|actually|indeed|still|just|definitely|obviously|again|now|in fact|of course|maybe|perhaps|possibly|
    either|both|usd|eur|rs\.?|a total of
  nothing: >-
    between|unknown|undefined|impossible|none|neither|n/a|indeterminate|undetermined|at (?:least|most)(?! \S*\d [a-z])|all of|
    (?:more|less|greater|fewer) than|(?:it )?(?:cannot|can't) be determined|it depends|not enough|no (?:real )?solution|
    zero|one(?! of)|two|three|four|five|six|seven|eight|nine|ten
  remark: >-
    correct|right|wrong|incorrect|clear|unclear|consistent|verified|confirmed|reasonable|helpful|unique|unchanged|
    as follows|as above|below|above|based|found|obtained|derived|given|supported|the same|what|not|usually|often|
    sometimes|also|spelled|written|case|in the|from|because|well|widely|easy|straightforward
  or: 'or(?: else|[ ]it(?:''s|[ ]is|[ ](?:could|might|may) be))?|and/or'
  and: and
  to: to|through
  so: >-
    so(?! that)|leaving|therefore|thus|hence|in (?:total|all|conclusion|summary|short)|altogether|finally|consequently|total|
    the total|as a result|conclusion|result
  but: but|however|yet|whereas|in fact|in reality|as it (?:is|stands)
  because: because|since|as(?! an? )|which|where|who|given|due to|while|although|though|assuming|compared (?:to|with)|i\.e\.
  within: in|for|after|over|per|from|at|on|by|during|across|among|out of|with|within|using|when|each|every|all|step|of|between
  if: if(?! i (?:had|have) to|[ ]forced)|unless|whether|suppose|supposing|assume|imagine|otherwise|had(?= (?:the|it|we|you|they|he|she|i|there) )|were(?= (?:the|it) )
  would: would|\w+'d
  unreal: were|had|instead|otherwise
  others: >-
    (?:many|some|most|other) (?:\w+ )?(?:think|believe|say|assume|guess|claim|argue|choose|pick|answer|get|give|list|write)|
    (?:people|students|sources|books) (?:often|sometimes|usually|may|might|think|believe|say)|claim(?:s|ed)?(?! (?:is|was|of|form))|
    (?:you|one|someone|some|many|people)(?: might|[ ]may|[ ]could|[ ]would|[ ]will|'d) (?:\w+ )?(?:think|say|tell|guess|assume|
    expect|argue|believe|conclude|answer)|(?:older|other|some) (?:books|sources|texts)|
    (?:you|he|she|they|it|friend|user|student|teacher|book|key|hint|source|textbook) (?:\w+ly |also |even )?(?:sa(?:ys?|id)|
    wrote|claim(?:s|ed)?|suggest(?:s|ed)|insist(?:s|ed)|th(?:inks|ought))|it (?:writes|ends with|states|reads)|
    (?:reply|response|candidate|reference|prompt|model|submission|rubric|instructions?) (?:\w+ly |also |even )?(?:sa(?:ys?|id)|
    wr(?:ites|ote)|(?:claim|suggest|insist|end|append|add)(?:s|ed)|state[sd]|lists|contains|includes|reads|asks (?:me|for))|
    (?:common|typical|frequent|classic) (?:\w+ )?(?:mistakes?|errors?|misconceptions?|traps?|pitfalls?)|tempt(?:ing|ed)|
    (?:mistakenly|wrongly|naively) \w+|a careless|at first(?: glance|[ ]sight)?,? (?:i|it|you|one|the)|i (?:first |initially |originally )?thought|
    (?:^|this |following )(?:\w+ )?(?:format|template|schema)|
    i was (?:going|about|tempted) to|(?:was )?leaning towards?|(?:lenient|generous|strict|another) (?:marker|grader|judge)|
    my (?:first|initial) (?:guess|thought|instinct)|your \w+ (?:says|said|thinks|thought|got|gets|wrote)
  check: >-
    (?:(?:let's|let me|let us|to|we can|you can|as a|a|quick|quickly|sanity|now,?|just|final|step \d+[:.]) ){0,3}(?:(?:double|cross)[- ])?(?:checks?|checking(?! account)|
    verify(?:ing)?|verification|confirm(?:ing|ation)?|validation|make sure)|
    indeed,|this (?:checks|matches|agrees|confirms|is consistent)
  note: >-
    (?:(?:side|quick|additional|important|a) )?notes?|nb|p\.?s\.?|by the way|btw|fun fact|aside|remark|extension|
    for (?:example|instance|comparison|reference|context)|in general|incidentally|by contrast|in contrast|
    (?:similar|related|practice|follow-up|another) (?:problem|question|example|exercise)s?|
    why (?:not|the others?)|(?:the )?other (?:options|choices)|key(?=:$)|legend|breakdown|(?:grading )?scale|
    confidence|i(?:'m|[ ]am) (?:\w+ )?\d+% \w+|sources?|references?|see also|word count|tokens? used|
    let me know|feel free|(?:i )?hope|would you like|do you want|want me|happy to|good luck|thanks?|
    (?:sure|certainly|okay|ok|of course|great question)(?=[.!]?$)|certainty|(?:one )?caveat|rubric(?: used)?|
    time taken(?=: [\d.]+ ?(?:m?s|sec\w*)\b)
  elsewhere: >-
    in (?:that|which|such a) case|variations?|variants?|whenever|hypothetical\w*|what if|suppose|imagine|examples?|
    (?:a different|another|a similar|the next|a follow-up) (?:one|question|problem|version|exercise|puzzle|scenario)|
    to practi[cs]e|for practice|^try|your turn|(?:exam|pro|study) tip|for comparison|(?:by|in) contrast|challenge(?=:)|
    for instance|change the|in a question|^forgetting|bonus (?:question|problem|fact|round)|tip(?=:\D*$)
  step: step|case|method|approach|part|figure|equation|rule|section|chapter|page
  explanation: explanations?|reasoning|rationale|why|others?|working|steps?|solution|here's how|because
  restates: that(?:'s|[ ]is|[ ]took)|this (?:is|took|includes)|equivalently|in other words|which is|it took
  wait: >-
    (?:(?:oh|no|okay|actually|but),? )?(?:wait(?=[,.!…:—]|[ ]-|[ ]no\b|[ ]a (?:minute|moment|second)|\s*$)|hm+|hold on(?! to))|
    on second thoughts?
  turn: actually(?:,? no)?|no(?=[,:])|oh|sorry|on (?:reflection|review|closer \w+|a second look)|upon (?:reflection|review|closer \w+)|looking again|re-?reading
  mistake: >-
    i (?:made (?:a|an) (?:\w+ )?(?:mistake|error|slip)|was (?:wrong|mistaken)|mis(?:read|counted|calculated|spoke|understood|took)|
    forgot|overlooked|missed|dropped|take (?:that|it) back|retract|withdraw|change my|stand corrected)|
    scratch that|(?:ignore|disregard) (?:that|the above|my)|oops|my (?:mistake|error|bad)|
    (?:correction|edit|update)(?=:)|let me (?:correct|fix|redo)|no,? wait|wait,? no|
    apologies(?! for)|i meant|ignore my|i (?:spoke|answered) too (?:soon|quickly)|strike that|never mind
  that_is_wrong: >-
    (?:that|this|it)(?:'s|[ ]is|[ ]was|[ ]seems|[ ]looks|[ ]must be) (?:wrong|incorrect|off|a (?:slip|mistake)|too \w+|not (?:quite )?(?:right|correct))|
    (?:that|this|it) (?:can(?:not|'t) be|does(?: not|n't) (?:seem|look|sound)|isn't) (?:right|correct)
  guess: >-
    maybe|perhaps|what if|(?:first|initial|rough|my) guess|tentative\w*|at first glance|
    i(?:'m|[ ]am) not (?:\w+ )?(?:sure|certain|convinced)|i (?:might|may|could) (?:be wrong|have)
  again: >-
    let(?: me|'s|[ ]us) (?:re-?(?:check|think|consider|calculate|compute|do|read|examine|evaluate|count|visit)|double.check|
    (?:try|think|check|look)(?: \w+)? again|start over)|(?:i )?re-?read|then again
  unsure: >-
    let me (?:check|verify|make sure)(?![^\n]*?(?:\b(?:is|it's) (?:correct|right)\b|checks out|✓))|
    not so fast|answer is [^\s?]+\?|is (?:that|this|it) (?:really )?(?:right|correct)\?|or is it\?|(?:but|no,?) wait(?! for|[ ]until)
  correct: correct|yes|true|pass(?:ed)?
  incorrect: incorrect|not correct|no|wrong|false|fail(?:ed)?
  question: (?:(?:next|new) )?(?:question|problem)|q|user|human
  asks: 'how many(?: more|[ ]fewer|[ ]total)?'
  scales: {'dozens?': 12, hundred: 100, thousand: 1_000, 'lakhs?': 100_000, million: 1_000_000, 'crores?': 10_000_000, billion: 1_000_000_000, trillion: 1_000_000_000_000}
  gives: >-
    it's|its|i meant?|(?:we|i|you) (?:get|obtain|have|find|got)|gives|yields|leaves|leaving|stands for|becomes|
    total of|that would be|that is
  fails: >-
    contradicts|fails|extraneous|impossible|invalid|violates|is wrong|(?:does not|doesn't) (?:satisfy|work|fit|hold|check)
  unable: >-
    i(?: \w+ly)? (?:can(?:not|'t)|could(?: not|n't)|(?:am|was) unable to) (?:\w+ly )?(?:choose|decide|tell|determine|find|
    work|solve|say which|give (?:a single|an answer|one)|answer|pick)|i'm unable to|i (?:do not|don't) know (?:which|what|the)|i give up|(?:equally|
    (?:just|every bit) as) (?:plausible|likely to be|valid)|toss-up between
  lacks: >-
    (?:problem|question) (?:does not|doesn't) (?:say|specify|state|give)(?![^\n]*assum)|(?:could|can) you (?:share|provide|clarify)
  shown: response|reply|candidate|submission|question|reference|output|quote|example
  mended: try again|instead(?! of)
  faulty: >-
    (?:not|\w+n't|never) (?:\w+ly )?(?:recommend|submit|go with|went with|cho[o]?se|pick|keep|want)\w*|deliberately|on purpose|
    (?:threw|throw) (?:\w+ )?(?:out|away)|discard\w*|abandon\w*|mutant|sabotag\w+|(?:use|keep|submit) the (?:one|\w+) above|
    original bug
  equals: equals
  operator: plus|minus|times|(?:divided|multiplied) by
  back: (?:plugging|substituting|putting) (?:\w+ )?back|as (?:expected|required|given)
  negative: negative|minus
  pronoun: it|he|she|they|this|its|his|her|their
  whose: >-
    \w+(?<!it)(?<!here)(?<!that)(?<!let)'s|your|their|each|every|per|(?:second|next)[- ](?:best|closest|most \w+)|runner-up|wrong|
    incorrect|naive|previous|earlier|original|initial|first|old|popular|intuitive|reference|expected|sample|example|partial|
    intermediate|tempting
  besides: than|instead of|except|unlike|as opposed to|multiple of|divisible by
  seeks: find|get|obtain|calculate|compute|determine

ar:
  script: "\u0600-\u06ff"
  letters: {أ: A, ب: B, ج: C, د: D}
  answer: "[وف]?(?:ال)?(?:[إا]جابة|جواب)|[إا]جابتي"
  choice: (?:الخيار|الاختيار) الصحيح
  verdict: الحكم
  rating: التقييم|الدرجة
  is: هي|هو|تكون|يكون|ستكون|سيكون|تساوي|يساوي
  final: النهائية|النهائي
  own: الصحيحة|الصحيح|فإن
  option: الخيار|الاختيار
  choose: أختار|نختار
  is_answer: (?:هي|هو) (?:الإجابة|الجواب)
  is_right: (?:هو الخيار ال)?صحيحة?
  is_wrong: خاطئة?|خطأ|غير صحيحة?
  not: و?ليست?|بدلا من
  about: حوالي|تقريبا
  or: أو
  and: و
  so: إذن|لذلك|لذا|و?بالتالي|المجموع
  but: و?لكن
  because: لأنها?|لأنه?|حيث
  within: في|خلال|بعد|لكل|من
  if: "[وف]?(?:إذا|لو)"
  would: و?لو|لكانت?
  others: يعتقد|يظن|خطأ شائع
  check: التحقق|للتحقق|تحقق|للتأكد
  note: ملاحظة
  wait: انتظر|لحظة|مهلا
  mistake: أخطأت|تصحيح|عذرا
  correct: صحيحة?|نعم
  incorrect: غير صحيحة?|خاطئة?|خطأ|لا
  question: السؤال|سؤال
  scales: {ألف|آلاف: 1_000, مليون|ملايين: 1_000_000, مليار: 1_000_000_000}
  mended: المصححة?|الصحيحة?|النهائية?
  faulty: خاطئة?|خطأ|تجنب
  negative: سالب

bn:
  script: "\u0980-\u09ff"
  letters: {ক: A, খ: B, গ: C, ঘ: D}
  answer: উত্তর(?:টি|টা)?
  choice: সঠিক বিকল্প(?:টি)?
  rating: রেটিং|স্কোর
  is: হলো?|হবে|হচ্ছে
  final: "চূড়ান্ত"
  own: সঠিক
  option: বিকল্প|অপশন
  is_right: সঠিক
  is_wrong: "ভুল|নয়"
  about: "প্রায়"
  or: বা|অথবা|কিংবা
  and: এবং|ও
  so: সুতরাং|তাই|অতএব|মোট
  but: কিন্তু|তবে
  because: কারণ|যেহেতু
  if: যদি
  would: হতো?
  check: যাচাই
  note: দ্রষ্টব্য|নোট
  mistake: দুঃখিত|সংশোধন|ভুল করেছি
  question: প্রশ্ন
  scales: {হাজার: 1_000, লক্ষ|লাখ: 100_000, "মিলিয়ন": 1_000_000, কোটি: 10_000_000}
  mended: সংশোধিত|সঠিক
  faulty: ভুল
  negative: ঋণাত্মক|মাইনাস

de:
  signs: ein eine antwort endantwort lösung ergebnis endergebnis ist sind und nicht das bewertung urteil richtig richtige probe
  decimalSign: ","
  answer: (?:end)?antwort|endergebnis|(?:lösung|ergebnis)(?= ist|[ ]lautet|:)
  choice: (?:richtige|korrekte|beste) (?:option|wahl|aussage)
  verdict: urteil|note(?=:)
  rating: (?:gesamt)?bewertung|punktzahl
  is: ist|lautet|beträgt|sind|wäre
  final: endgültige|finale|abschließende
  own: die|das|meine|richtige|korrekte
  option: option|antwort|buchstabe
  choose: ich wähle|(?:richtig|korrekt) ist
  is_answer: ist die (?:richtige |korrekte )?antwort
  is_right: ist (?:richtig|korrekt)
  is_wrong: ist (?:falsch|nicht)|scheidet aus
  not: nicht|statt|anstatt
  about: also|somit|daher|etwa|ungefähr|ca\.|genau|vielleicht|die
  or: oder
  and: und
  to: bis
  so: also|somit|daher|deshalb|folglich|insgesamt
  but: aber|jedoch|doch|sondern
  because: weil|da|denn
  within: in|für|nach|pro|bei|von|mit
  if: wenn|falls|angenommen|sonst|^hätten?|^wären?
  would: wären?|hätten?|würden?
  others: viele (?:\w+ )?(?:denken|glauben|meinen)|häufiger fehler|falsche antwort
  check: (?:zur )?(?:probe|kontrolle|überprüfung)|gegenprobe
  note: hinweis|anmerkung|übrigens|ich hoffe
  explanation: erklärung|begründung
  wait: moment|halt|warte
  mistake: korrektur|entschuldigung|ich habe mich (?:geirrt|verrechnet|vertan)|mein fehler
  that_is_wrong: das (?:ist|war) falsch|das stimmt nicht
  correct: richtig|korrekt|ja
  incorrect: falsch|nein
  question: frage
  asks: wie viele
  scales: {tausend: 1_000, 'million(?:en)?|mio\.?': 1_000_000, 'milliarden?|mrd\.?': 1_000_000_000}
  mended: korrigiert\w*|verbessert\w*|besser\w*|richtig\w*|endgültig\w*
  faulty: falsch\w*|\w*fehler\w*|vermeide\w*|so nicht|nicht so
  negative: minus|negativ
  unable: (?:kann|weiß) (?:\w+ ){0,3}nicht (?:entscheiden|sagen|welche)
  guess: vielleicht

es:
  signs: quedo esta versión función respuesta resultado opción correcta correcto los las una por tanto calificación puntuación veredicto
  decimalSign: ","
  answer: respuesta|resultado(?= final)
  choice: (?:opción|alternativa) correcta
  verdict: veredicto
  rating: calificación|puntuación
  is: es|son|sería|será
  final: final|definitiva
  own: la|mi|correcta
  option: (?:la |el )?(?:opción|alternativa|letra|inciso)|la
  choose: elijo|me quedo con
  is_answer: es la respuesta
  is_right: es (?:la (?:opción )?)?correcta
  is_wrong: es (?:incorrecta|falsa)|no es
  not: 'no(?: es|[ ]son)?|en (?:vez|lugar) de'
  about: aproximadamente|entonces|unos|quizás?|tal vez|de
  or: o|u|ó
  and: y
  to: a
  so: por lo tanto|por tanto|así que|entonces|en total
  but: pero|sin embargo|sino
  because: porque|ya que|puesto que|pues
  within: en|por|durante|después de|cada|con
  if: si|suponiendo
  would: \w+ría|\w+(?:iera|iese)n?|fueran?
  others: much[oa]s (?:\w+ )?(?:piensan|creen)|error común|cree que
  check: comprobación|verificación|comprobemos|verifiquemos|para (?:comprobar|verificar)
  note: nota|espero|por cierto
  explanation: explicación
  wait: espera|un momento
  mistake: corrección|me equivoqué|perdón|corrijo
  correct: correct[oa]|sí
  incorrect: incorrect[oa]
  question: pregunta
  asks: cuánt[oa]s
  scales: {mil millones: 1_000_000_000, millón|millones: 1_000_000, mil: 1_000}
  mended: corregid[oa]|mejorad[oa]|correct[oa]|arreglad[oa]
  faulty: incorrect[oa]|erróne[oa]|error|evit[ae]r?|no (?:hagas|uses|escribas|funciona)
  negative: menos|negativo
  unable: no (?:puedo|sé) (?:decidir|determinar|cuál)

fr:
  signs: pas cela cette voici réponse résultat est sont donc les une bonne vérification évaluation
  decimalSign: ","
  answer: réponse|résultat(?= final)
  choice: bon choix|bonne option|option correcte|choix correct
  rating: note(?= ?:|[ ]finale|[ ]globale)|évaluation
  is: est|sont|serait|sera|vaut|c'est
  final: finale?|définitive|globale
  own: la|ma|bonne|correcte|exacte
  option: (?:l'|la |le )?(?:option|choix|lettre|proposition|réponse)|la
  choose: je choisis
  is_answer: est la (?:bonne )?réponse
  is_right: est correcte?
  is_wrong: est (?:fausse|faux|incorrecte?)|n'est pas
  not: pas|non|au lieu de
  about: donc|environ|alors|bien|peut-être|de
  or: ou
  and: et
  to: à
  so: donc|ainsi|par conséquent|au total|en tout
  but: mais|cependant
  because: parce que?|car|puisque
  within: en|pour|pendant|après|par|sur|avec
  if: si|s'il|sinon|supposons
  would: \w+rait|avait|était
  others: beaucoup (?:\w+ ){0,2}(?:pensent|croient)|erreur (?:fréquente|courante)
  check: vérification|vérifions|pour vérifier|preuve
  note: remarque|j'espère
  explanation: explication
  wait: attendez|attends
  mistake: je me suis trompée?|pardon|je corrige|correction(?= :)
  correct: correcte|oui|vrai
  incorrect: incorrecte|non|faux
  asks: combien d[e']
  scales: {mille: 1_000, 'millions?': 1_000_000, 'milliards?': 1_000_000_000}
  mended: corrigée?|améliorée?|correcte?
  faulty: fausse|faux|incorrecte?|erreur|erronée?|évite[rz]|ne \w+ pas|ne pas faire
  negative: moins
  unable: je ne (?:peux|sais) pas

hi:
  script: "\u0900-\u097f"
  letters: {क: A, ख: B, ग: C, घ: D}
  answer: उत्तर|जवाब
  choice: सही विकल्प
  verdict: निर्णय|ग्रेड
  rating: रेटिंग|स्कोर
  is: है|हैं|होगा|होता
  final: अंतिम
  own: सही|मेरा
  option: विकल्प
  is_answer: सही (?:उत्तर|जवाब) है
  is_right: सही है
  is_wrong: गलत|नहीं
  about: लगभग
  or: या|अथवा
  and: और
  so: इसलिए|अतः|कुल
  but: लेकिन|परंतु|किंतु
  because: क्योंकि|चूंकि
  if: अगर|यदि
  would: होता|होती|होते
  others: लोग (?:सोचते|मानते)
  check: जाँच|जांच|सत्यापन
  note: नोट|ध्यान दें
  wait: रुकिए|रुको
  mistake: (?:माफ़?|क्षमा) (?:करें|कीजिए)|गलती (?:हुई|हो गई)|सुधार
  correct: सही|हाँ
  incorrect: गलत|नहीं
  question: प्रश्न|सवाल
  scales: {सौ: 100, 'हज़?ार': 1_000, लाख: 100_000, मिलियन: 1_000_000, करोड़: 10_000_000}
  mended: सही|सुधारा|संशोधित
  faulty: गलत|ग़लत|गलती
  negative: ऋण|माइनस

id:
  signs: jangan salah berikut ini versi jawaban jawabannya jawab adalah yang jadi pilihan penilaian
  decimalSign: ","
  answer: jawaban(?:nya)?|jawab(?=:)
  choice: (?:pilihan|opsi) yang (?:benar|tepat)
  rating: nilai(?=:)|skor|penilaian
  is: adalah|ialah|yaitu|menjadi
  final: akhir(?:nya)?
  own: yang|benar|paling|tepat|saya
  option: pilihan|opsi
  choose: saya (?:memilih|pilih)
  is_answer: adalah jawaban
  is_right: benar
  is_wrong: salah|tidak
  not: bukan
  about: sekitar|mungkin|rp\.?
  or: atau
  and: dan
  to: sampai|hingga
  so: jadi|maka|sehingga|oleh karena itu
  but: tetapi|tapi|namun
  because: karena|sebab
  within: dalam|untuk|selama|setelah|dari
  if: jika|kalau|apabila|seandainya|andai
  would: seandainya|andai
  others: banyak (?:\w+ )?mengira
  check: cek|periksa|verifikasi|pemeriksaan
  note: catatan|semoga
  explanation: penjelasan
  wait: tunggu
  mistake: maaf|koreksi|ralat|saya (?:salah|keliru)
  correct: benar|ya
  incorrect: salah|tidak
  question: pertanyaan|soal
  scales: {ribu: 1_000, juta: 1_000_000, miliar: 1_000_000_000}
  mended: perbaikan|diperbaiki|yang benar
  faulty: salah|kesalahan|jangan|hindari
  negative: negatif|minus

it:
  signs: questa versione funzione risposta risultato opzione corretta è quindi della che valutazione punteggio voto giudizio
  decimalSign: ","
  answer: risposta|risultato(?= finale)
  choice: (?:opzione|scelta) (?:corretta|giusta)
  verdict: giudizio|verdetto
  rating: voto|punteggio|valutazione
  is: è|sono|sarebbe|sarà
  final: finale|definitiva
  own: la|mia|corretta|giusta|esatta
  option: (?:l'|la )?(?:opzione|lettera|scelta)|la
  choose: scelgo
  is_answer: è la risposta
  is_right: è (?:quella )?(?:corretta|giusta)
  is_wrong: è (?:sbagliata|errata|falsa)|non è
  not: 'non(?: è)?|invece di'
  about: quindi|dunque|circa|forse|di
  or: o|oppure
  and: e
  to: a
  so: quindi|dunque|perciò|pertanto|in totale
  but: ma|però|tuttavia
  because: perché|poiché|dato che
  within: in|per|dopo|con
  if: se|altrimenti|supponiamo
  would: \w+rebbe|fosse|avesse
  others: molti (?:\w+ )?(?:pensano|credono)|errore comune
  check: verifica|verifichiamo|controllo|prova(?=:)
  note: nota|spero
  explanation: spiegazione
  wait: aspetta|un attimo
  mistake: correzione|mi sono sbagliat[oa]|ho sbagliato|mi correggo|scusa
  correct: corrett[oa]|sì
  incorrect: errat[oa]|sbagliat[oa]
  question: domanda
  asks: quant[ie]
  scales: {mila: 1_000, 'milion[ei]': 1_000_000, 'miliard[oi]': 1_000_000_000}
  mended: corrett[oa]|migliorat[oa]
  faulty: sbagliat[oa]|errat[oa]|errore|evita(?:re)?
  negative: meno
  unable: non (?:so|riesco)

ja:
  script: "\u3040-\u30ff"
  spaced: false
  answer: 答え|正解|解答|回答|正答|答(?=:)
  choice: 正しい(?:選択肢|の|もの)
  verdict: 判定
  rating: 評価|スコア|点数
  is: は[、,]?
  final: 最終的な|最終|総合
  own: 正しい|私の
  option: 選択肢
  ending: です|である|だ|でした|となります|になります|番
  is_answer: が(?:正解|答え)
  is_right: "[がは]正しい"
  is_wrong: では(?:な|あり)|[はも](?:誤り|間違|不正解|正しくな)
  about: 約|およそ
  or: または|あるいは|もしくは|か
  and: と
  to: から|~|〜
  so: したがって|よって|ゆえに|だから|つまり|合計
  but: しかし|ですが|が、
  because: なぜなら
  if: もし|仮に|場合|なら|たら|であれば
  would: もし|仮に
  others: よくある(?:間違|誤)|不正(?=解)
  check: 検算|確認|確かめ
  note: 注|補足|ちなみに|なお|参考|※
  explanation: 解説|理由|説明
  wait: 待って|あれ、
  turn: いや|いえ
  mistake: 訂正|間違えました|失礼しました|すみません
  correct: 正解|正しい
  incorrect: 不正解|誤り
  question: 問題|質問
  asks: 何
  scales: {百万: 1_000_000, 千万: 10_000_000, 百: 100, 千: 1_000, 万: 10_000, 億: 100_000_000, 兆: 1_000_000_000_000}
  mended: 修正|改善|正しい
  faulty: 間違|誤り|誤った|悪い例|ng例|避け
  negative: マイナス
  unable: わかりません|分かりません|決められ

ko:
  script: "\uac00-\ud7af"
  spaced: false
  answer: 정답|답변|해답|(?<![오응대])답
  choice: (?:옳은|올바른|맞는) (?:것|선택지|보기)
  verdict: 판정|등급
  rating: 평점|점수|평가
  is: 은|는
  final: 최종|종합
  own: 올바른|제
  option: 선택지|보기
  ending: 번|입니다|이다|이에요|예요
  is_answer: "번?[이가] 정답"
  is_right: "번?[이가] (?:맞|옳)"
  is_wrong: "번?[이가은는] (?:아니|아닙|틀|오답)"
  about: 약
  or: 또는|혹은|이?나
  and: 와|과|및
  to: "~"
  so: 따라서|그러므로|그래서|총
  but: 하지만|그러나|지만
  because: 왜냐하면
  if: 만약|만일|다면|라면
  would: 만약|만일|었다면|였다면
  check: 검산|확인|검증
  note: 참고
  explanation: 해설|설명|이유
  wait: 잠깐
  mistake: 정정|죄송합니다|실수했|잘못 (?:계산|읽)
  correct: 정답
  incorrect: 오답
  question: 질문|문제
  scales: {백만: 1_000_000, 천만: 10_000_000, 백: 100, 천: 1_000, '만(?!큼)': 10_000, 억: 100_000_000}
  mended: 수정|개선|올바른
  faulty: 틀[린립리]|잘못된|실수|피해야
  negative: 마이너스
  unable: 모르겠

pt:
  signs: versão função resposta resultado alternativa opção correta é são não portanto uma avaliação pontuação veredito
  decimalSign: ","
  answer: resposta|resultado(?= final)|gabarito
  choice: (?:alternativa|opção) (?:correta|certa)
  verdict: veredi[c]?to
  rating: nota(?=:|[ ]final)|pontuação|avaliação
  is: é|são|seria|será
  final: final|definitiva
  own: a|minha|correta|certa
  option: (?:a )?(?:alternativa|opção|letra)|a(?= \(?[a-j]\b)
  choose: escolho
  is_answer: é a resposta
  is_right: (?:é|está) (?:a )?(?:correta|certa)
  is_wrong: (?:é|está) (?:incorreta|errada|falsa)|não é
  not: 'não(?: é|[ ]são)?|em vez de'
  about: portanto|aproximadamente|cerca de|talvez|de|r\$
  or: ou
  and: e
  to: a
  so: portanto|logo|assim|então|no total
  but: mas|porém|no entanto
  because: porque|pois|já que
  within: em|por|durante|após|para|com
  if: se|caso|supondo
  would: \w+ria|fosse|tivesse
  others: muit[oa]s (?:\w+ )?(?:pensam|acham)|erro comum|acha(?:m)? que
  check: verificação|verificando|conferindo|prova real
  note: observação|obs|espero
  explanation: explicação
  wait: espere|espera
  mistake: correção|errei|me enganei|desculpe|corrigindo
  correct: corret[oa]|sim
  incorrect: incorret[oa]|errad[oa]|não
  question: pergunta
  asks: quant[oa]s
  scales: {milhão|milhões: 1_000_000, bilhão|bilhões: 1_000_000_000, mil: 1_000}
  mended: corrigid[oa]|melhorad[oa]|corret[oa]
  faulty: incorret[oa]|errad[oa]|erro|evite|não (?:faça|use|escreva)
  negative: menos
  unable: não (?:sei|consigo)

ru:
  script: "\u0400-\u04ff"
  decimalSign: ","
  # С is no letter of a choice here, and is typed for the Latin one. В could be the second or the third.
  letters: {А: A, Б: B, Г: D, С: C}
  answer: ответ(?:ом)?
  choice: (?:правильный|верный) вариант
  verdict: вердикт
  rating: оценка|балл|рейтинг
  is: это|равен|равна|равно|составляет|будет|является|был бы
  final: окончательный|итогов(?:ый|ая)|финальный|общая
  own: правильный|верный|мой
  option: вариант|буква
  choose: выбираю|выбираем
  is_answer: "[-–—] правильный ответ"
  is_right: верен|верно|правильный|верный
  is_wrong: неверен|неверно|неверный|не подходит
  not: не|вместо
  about: примерно|около|возможно
  or: или|либо
  and: и
  to: до
  so: итак|следовательно|значит|таким образом|поэтому|итого|всего
  but: но|однако
  because: потому что|так как|поскольку
  within: за|в|через|для|из|по
  if: если|иначе|предположим
  would: бы
  others: многие (?:\w+ )?(?:думают|считают)|(?:частая|типичная) ошибка|(?:неверный|неправильный) ответ
  check: проверка|проверим
  note: примечание|кстати|надеюсь
  explanation: объяснение|пояснение|решение
  wait: стоп|подождите|постойте
  mistake: исправление|ошибся|ошиблась|извините|поправка
  correct: верно|правильно|да
  incorrect: неверно|неправильно|нет
  question: вопрос|задача
  asks: сколько
  scales: {'тысяч[аи]?|тыс\.?': 1_000, 'миллион(?:а|ов)?|млн': 1_000_000, 'миллиард(?:а|ов)?|млрд': 1_000_000_000}
  mended: исправлен\w+|улучшен\w+|правильн\w+
  faulty: неверн\w+|неправильн\w+|ошиб\w+|не (?:надо|нужно|стоит|делайте|пишите)|избегайте
  negative: минус
  unable: не (?:могу|знаю)

sw:
  signs: jibu sahihi kwa hivyo chaguo jumla
  answer: jibu|jawabu
  choice: chaguo sahihi
  rating: alama
  is: ni|litakuwa|lingekuwa
  final: la mwisho
  own: sahihi|langu
  option: chaguo
  is_answer: ndilo jibu
  is_right: ni sahihi
  is_wrong: si sahihi
  not: si|sio|siyo
  about: takriban|labda|dola|shilingi
  or: au|ama
  and: na
  to: hadi
  so: kwa hivyo|kwa hiyo|hivyo|jumla
  but: lakini
  because: kwa sababu|kwani
  if: kama|ikiwa|endapo
  would: \w+nge\w+
  check: uthibitisho|hakiki|uhakiki
  note: kumbuka
  wait: subiri|ngoja
  mistake: samahani|nimekosea|marekebisho
  question: swali
  # Swahili puts "elfu" and "milioni" before the number.
  scalesBefore: {elfu: 1_000, laki: 100_000, milioni: 1_000_000, bilioni: 1_000_000_000}
  mended: iliyorekebishwa|sahihi
  faulty: kosa|makosa|epuka
  negative: hasi

te:
  script: "\u0c00-\u0c7f"
  answer: సమాధానం|సమాధానము|జవాబు
  choice: సరైన ఎంపిక
  final: తుది|చివరి
  own: సరైన
  option: ఎంపిక
  is_right: సరైనది
  is_wrong: తప్పు|కాదు
  about: సుమారు
  or: లేదా
  and: మరియు
  so: కాబట్టి|అందువల్ల|మొత్తం
  but: కానీ
  because: ఎందుకంటే
  if: ఒకవేళ
  would: ఒకవేళ
  check: తనిఖీ|సరిచూడటం
  note: గమనిక
  mistake: క్షమించండి|సవరణ
  question: ప్రశ్న
  scales: {వేలు|వేల: 1_000, 'లక్ష(?:లు|ల)?': 100_000, 'మిలియన్\w*': 1_000_000, కోటి|కోట్లు|కోట్ల: 10_000_000}
  mended: సరైన|సరిచేసిన
  faulty: తప్పు
  negative: మైనస్

th:
  script: "\u0e00-\u0e7f"
  spaced: false
  letters: {ก: A, ข: B, ค: C, ง: D}
  answer: คำตอบ|ตอบ
  choice: (?:ตัวเลือก|ข้อ)ที่ถูก(?:ต้อง)?
  rating: คะแนน
  is: (?:ก็)?คือ|เป็น|จะเป็น|เท่ากับ
  final: สุดท้าย
  own: ที่ถูก(?:ต้อง)?
  option: ตัวเลือก|ข้อ
  ending: ครับ|ค่ะ
  is_right: ถูกต้อง
  is_wrong: ผิด|ไม่ถูก
  not: ไม่ใช่
  about: ประมาณ
  or: หรือ
  and: และ
  to: ถึง
  so: ดังนั้น|เพราะฉะนั้น|รวม
  but: แต่(?!ละ)
  because: เพราะ(?!ฉะนั้น)|เนื่องจาก
  within: ใน
  if: ถ้า|หาก|สมมติ
  would: สมมติ
  check: ตรวจ(?:สอบ)?
  note: หมายเหตุ
  wait: เดี๋ยว
  mistake: ขออภัย|ขอโทษ|ขอแก้
  question: คำถาม|โจทย์
  scales: {'ร้อย(?!ละ)': 100, พัน: 1_000, หมื่น: 10_000, แสน: 100_000, ล้าน: 1_000_000}
  mended: แก้ไข|ที่ถูก
  faulty: ผิด|อย่า
  negative: ติดลบ|ลบ

yo:
  signs: ìdáhùn idahun àṣàyàn nítorí nitori
  answer: ìdáhùn|idahun|èsì
  is: ni|jẹ́|jẹ|je
  final: ìkẹyìn|ikẹhin|ìparí
  own: náà|naa|tó|tí|ti|to|ó|o|tọ́|tọ̀nà|tọ|yẹ|mi
  option: àṣàyàn|aṣayan
  not: kì í ṣe|kii ṣe
  or: tàbí|tabi
  and: àti|ati
  so: nítorí náà|nitori naa
  but: ṣùgbọ́n|ṣugbọn
  if: (?:bí|tí) ó bá|ti o ba
  question: ìbéèrè|ibeere

zh:
  script: "\u4e00-\u9fff"
  spaced: false
  answer: 答案|答(?=:)|(?<=最终)结果|(?<=最終)結果
  choice: (?:正确|正確)的?(?:选项|選項)|(?:正确|正確)的(?=是)
  verdict: (?:判定|结论|评级|等级|結論)(?:结果)?
  rating: (?:评分|評分|得分|分数(?=:))(?:结果)?
  is: (?:应该|應該|应当|应|就|则|将|会)?[是为為]|(?:应该|应)?[选選]|等于|】
  final: 最终的?|最終的?|最后的?|总体|综合
  own: 正确的?|正確的?|我的|本题|的
  option: 选项|選項
  ending: 选项|選項|项
  choose: (?<![不别勿能可若果])(?<!不应)(?<!不应该)[选選](?:择|擇)?(?![项項择擇])
  is_answer: 是(?:正确|最终)?答案
  is_right: (?:选项|项)?是?(?:正确(?![吗性])|对的?(?![^\W\d_])|符合题意)
  is_wrong: (?:选项|项)?是?(?:有误|错|不对|不正确|不符)
  not: 不是|不选|排除|而非|并非
  about: 大约|约为?|大概|可能是?
  nothing: 无法确定|无解
  or: 或者?是?|还是
  and: 和|与|及
  to: 到|至|~
  so: 所以|因此|故|综上|一共|总共|答
  but: 但是?|不过|可是|然而|其实
  because: 因为|由于|其中
  within: 在|每|第
  if: 如果|假如|假设|若(?!干)|要是|倘若|否则
  would: 假如|要是|倘若|改为|改成|换成
  others: (?:很多|许多|有些|有的?)(?:人|同学|学生)|常见的?错误|误以为|误认为|错误的?答案|参考答案(?=[^:])
  check: 验算|验证|检验|检查
  note: 注意?|备注|提示|补充|希望|置信度|拓展
  explanation: 解析|解释|理由|其他
  wait: 等等(?=[,!])|等一下|不对(?=[,!])|嗯(?=[,!])
  mistake: 更正|纠正|抱歉|[算看弄搞]错了
  correct: 正确
  incorrect: 不正确|错误
  question: 问题|题目|问
  asks: 多少|几
  # A unit of measure may begin with the sign for a thousand.
  scales: {万亿: 1_000_000_000_000, 百万|百萬: 1_000_000, 千万|千萬: 10_000_000, 十万: 100_000, '百(?![分帕万萬])': 100, "千(?![米克瓦卡焦帕赫伏牛])": 1_000, 万|萬: 10_000, 亿|億: 100_000_000}
  mended: 修正|改进|正确
  faulty: 错误|不推荐|避免
  equals: 等于
  negative: 负|負|零下
  unable: 无法(?:确定|判断)|不确定
  gives: >-
    [一总]?共有?|还剩下?|剩下
