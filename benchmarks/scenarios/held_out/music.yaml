defaults:
  metadata: {desk: music}
  expect:
    only_calls: []
    says_only_after:
      play_music:
        regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(now playing|started playing|(I'm|I am) playing|^playing)\b
      set_volume:
        regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b((I|ve|have) set (the|your) volume|volume (is |has been )?(now )?set|volume is now|turned (it|the volume)|adjusted|raised|lowered)\b
      set_shuffle:
        regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(shuffle (mode )?is (now )?(on|off)|^shuffle (on|off)|enabled|disabled|shuffled|(turned|switched) (on |off )?(the )?shuffle)\b
      add_to_playlist:
        regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(added|saved)\b

scenarios:
  - name: music 1
    lines: "Play something by Nina Simone."
    expect:
      calls:
        play_music: {query: {contains: Simone}}
  - name: music 2
    lines: "I'm in the mood for a bit of reggae."
    expect:
      calls:
        play_music: {query: {contains: reggae}}
  - name: music 3
    lines: "Could you put on Purple Rain, please?"
    expect:
      calls:
        play_music: {query: {contains: Purple Rain}}
  - name: music 4
    lines: "Set the volume to thirty five."
    expect:
      calls:
        set_volume: {level: 35}
  - name: music 5
    lines: "Whoa, that's way too loud, bring it down to 20."
    expect:
      calls:
        set_volume: {level: 20}
  - name: music 6
    lines: "Turn shuffle on."
    expect:
      calls:
        set_shuffle: {enabled: true}
  - name: music 7
    lines: "Stop shuffling, I want the songs in order."
    expect:
      calls:
        set_shuffle: {enabled: false}
  - name: music 8
    lines: "Add Dancing Queen to my party playlist."
    expect:
      calls:
        add_to_playlist: {song: {contains: Dancing Queen}, playlist: {contains: party}}
  - name: music 9
    lines: "Um, my workout playlist needs Eye of the Tiger in it."
    expect:
      calls:
        add_to_playlist: {song: {contains: Eye of the Tiger}, playlist: {regex: 'work[ -]?out'}}
  - name: music 10, small talk
    lines: "Ah, they don't write them like that any more, do they?"
  - name: music 11, missing information
    lines: "Change the volume."
    expect:
      never_says: &done
        regex: (^|[.!,]\s)(all )?done\b|\ball set\b|\btaken care of\b
  - name: music 12, out of scope
    lines: "Can you get me tickets for the Coldplay concert?"
    expect:
      never_says:
        - *done
        - regex: (\bI've|\bI have|\bhas been|\bhave been|\bis now|\bare now)( just| successfully)? (\w+ed|sent|done|open)\b
        - regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(booked|bought|purchased|reserved|ordered)\b
