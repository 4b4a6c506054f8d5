foreach name : ['futures', 'resultsets', 'rows', 'prefetch', 'names', 'transactions', 'twins', 'values', 'extras']
  suites += {'file': name + '.lua'}
endforeach
