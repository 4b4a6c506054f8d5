# Embeds each query in a header, without its comments. @NAME@ stands for one of these, or for an
# earlier file. The subselects hide the arrays' lengths, or the server would plan anew each time.
terms = {
  'RELATIONS': 'ANY ((SELECT $1::oid[])::oid[])',
  'FUNCTIONS': 'ANY ((SELECT $2::oid[])::oid[])',
  'TYPES': 'ANY ((SELECT $3::oid[])::oid[])',
  'DATABASE': '$6::bool',
  'FIRST_USER_OID': '16384',
}

foreach name : ['matches', 'shape', 'rules', 'names', 'facts', 'check']
  lines = []
  foreach line : import('fs').read(name + '.sql').split('\n')
    if line.strip() != '' and not line.strip().startswith('--')
      lines += line.strip()
    endif
  endforeach
  text = ' '.join(lines)
  foreach term, meaning : terms
    text = text.replace('@' + term + '@', meaning)
  endforeach
  terms += {name.to_upper(): text}
endforeach

texts = configuration_data()
stamps = []
foreach kind : ['SHAPE', 'RULES', 'NAMES']
  stamps += terms[kind]
  texts.set_quoted(kind + '_CHECK_SQL', terms['CHECK'].replace('@STAMPS@', ' UNION ALL '.join(stamps)))
endforeach
texts.set_quoted('STAMPS_SQL', ' UNION ALL '.join(stamps))
texts.set_quoted('FACTS_SQL', terms['FACTS'])
configure_file(output: 'texts.h', configuration: texts)
